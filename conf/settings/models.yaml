# @package _global_
model:
  name: null # A hub id or folder; with `base_url`, the model's name on that server. `model=NAME` picks a preset
  revision: null # A hub revision
  adapter: null # A PEFT adapter to evaluate
  bits: null # 4 quantises the weights, for QLoRA. 8 computes in int8 on an x86 CPU, which is faster
  base_url: null # An OpenAI-compatible server that holds the model
  api_key_env: COTWISE_API_KEY # The variable that holds that server's key
  concurrency: 8 # Requests at once
  max_retries: 6 # Further attempts at a request that fails
  timeout: 600 # Seconds for one attempt or, under an automatic limit, for each 4,096 tokens of that limit
  max_spend: null # The most prompt and reply tokens in one run, hidden ones included
  max_failed: 0.1 # The run stops when more than 5 questions, and more than this share, have a refused or empty reply
  think_off: &think_off # Request parameters that turn thinking off. Each is tried until one is accepted and works
    - { chat_template_kwargs: { enable_thinking: false } }
    - { reasoning_effort: none }
    - { thinking: { type: disabled } }
    - { reasoning: { enabled: false } }
    - { reasoning_effort: minimal }
    - {}
  think_on: &think_on # Those that turn it on. The first that the server accepts is used
    - { chat_template_kwargs: { enable_thinking: true } }
    - { reasoning_effort: medium }
    - {}
  think_effort: &think_effort # Those for a mode's low, medium or high, which stands for `{effort}`
    - { reasoning_effort: "{effort}", chat_template_kwargs: { enable_thinking: true, reasoning_effort: "{effort}" } }
    - { reasoning_effort: "{effort}" }
  allow_thinking: false # Go on, with a note, when the server thinks in a mode that should not
  prefill: null # The parameters with which the server continues a begun reply; `{}` if it needs none. With null, it is asked in words
  request: {} # Further parameters for every request. A null leaves out one that cotwise would send
  unsupported: [] # Parameters that the server refuses or ignores. They are not sent, and the probe need not find them
  unsupported_in_thought: [] # Those that it refuses or ignores only while the model thinks
  efforts: {} # Thinking efforts that the server takes as others, as in `{medium: high}`. The report says so
  exits: null # The kind of server through whose own API a thought is paused for its exits: `llama_cpp`, `vllm` or `ollama`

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
  max_failed: 0.1 # As `model.max_failed`
  think_off: *think_off # As `model.think_off`
  think_on: *think_on # As `model.think_on`
  think_effort: *think_effort # As `model.think_effort`
  allow_thinking: true # As `model.allow_thinking`. A teacher's thinking changes no verdict
  prefill: null # As `model.prefill`
  request: {} # As `model.request`
  unsupported: [] # As `model.unsupported`
  unsupported_in_thought: [] # As `model.unsupported_in_thought`
  efforts: {} # As `model.efforts`
  exits: null # As `model.exits`. It is not read
  max_tokens: auto # The longest chain. `auto` is 16,384 for a teacher that thinks or is on a server, and else 768

judge:
  name: null # A model that compares replies in free text, and says whether a chain's steps are sound, as `model.name`; or `teacher`, for the teacher
  revision: null # As `model.revision`
  adapter: null # As `model.adapter`
  bits: null # As `model.bits`
  base_url: null # As `model.base_url`
  api_key_env: COTWISE_JUDGE_API_KEY # As `model.api_key_env`
  concurrency: 8 # As `model.concurrency`
  max_retries: 6 # As `model.max_retries`
  timeout: 600 # As `model.timeout`
  max_spend: null # As `model.max_spend`
  max_failed: 0.1 # As `model.max_failed`
  think_off: *think_off # As `model.think_off`
  think_on: *think_on # As `model.think_on`
  think_effort: *think_effort # As `model.think_effort`
  allow_thinking: false # As `model.allow_thinking`
  prefill: null # As `model.prefill`
  request: {} # As `model.request`
  unsupported: [] # As `model.unsupported`
  unsupported_in_thought: [] # As `model.unsupported_in_thought`
  efforts: {} # As `model.efforts`
  exits: null # As `model.exits`. It is not read
