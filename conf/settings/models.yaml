# @package _global_
model:
  name: null # A hub id or folder; with `base_url`, the model's name on that server. `model=NAME` picks a preset
  revision: null # A hub revision
  adapter: null # A PEFT adapter to evaluate
  bits: null # 4 quantises the weights, for QLoRA
  base_url: null # An OpenAI-compatible server that holds the model
  api_key_env: COTWISE_API_KEY # The variable that holds that server's key
  concurrency: 8 # Requests at once
  max_retries: 6 # Further attempts at a request that fails
  timeout: 600 # Seconds for one attempt
  max_spend: null # The most prompt and reply tokens in one run

teacher:
  name: null # As `model.name`. `teacher=NAME` picks a preset
  revision: null # As `model.revision`
  adapter: null # As `model.adapter`
  bits: null # As `model.bits`
  base_url: null # As `model.base_url`
  api_key_env: COTWISE_TEACHER_API_KEY # As `model.api_key_env`
  concurrency: 8 # As `model.concurrency`
  max_retries: 6 # As `model.max_retries`
  timeout: 600 # As `model.timeout`
  max_spend: null # As `model.max_spend`
  max_tokens: 768 # The longest chain
