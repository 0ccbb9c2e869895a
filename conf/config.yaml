# docs/configuration.md explains every key. `experiment` is not listed, so that `+experiment=NAME` can add it.
defaults:
  - _self_
  - model: null
  - data: null
  - prompts: car
  - router: gain
  - trainer: default
  - logger: wandb
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: run
seed: 0
run_dir: null
cache_dir: .cotwise
dry_run: false
trials: null

model:
  name: null
  revision: null
  adapter: null
  base_url: null
  api_key_env: COTWISE_API_KEY
  concurrency: 8
  max_retries: 6
  timeout: 600
  max_spend: null

data:
  train: null
  calibration: null
  test: null
  name: null
  root: null
  sets: {}
  pooled: []
  columns:
    question: question
    answer: answer
    id: id
    group: group
    rationale: rationale
    choices: choices
    context: context
    image: image
  kind: auto
  first_choice: null
  seed: 0
  test_share: 0.15
  calibration_share: null
  max_train: null
  max_calibration: null
  max_test: null

finetune:
  method: lora
  batch_size: 16
  rank: 16
  alpha: 32
  dropout: 0.0
  micro_batch_tokens: null
  share_prefix: true
  checkpoint_seconds: 300

optimizer:
  lr: 2.0e-4
  weight_decay: 0.0
  warmup: 0.05
  schedule: cosine

modes: [probe, short, long]
window: 50
limits:
  prompt: 4096
  probe: ${window}
  short: 32
  long: 1024
sampling:
  temperature: 0.0
  top_k: null
generation:
  batch_size: 64
  batch_tokens: 65536

per_benchmark: false
voters: []

hydra:
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: runs/sweep-${now:%Y%m%d-%H%M%S-%f}
  callbacks:
    sweep:
      _target_: cotwise.pipeline.entry.Sweep
  help:
    app_name: cotwise
    template: |
      usage: cotwise train|eval [--multirun] [+experiment=NAME] [GROUP=NAME ...] [key=value ...]

        cotwise train +experiment=demo
        cotwise train +experiment=car data.train=questions.csv dry_run=true
        cotwise eval model.name=HuggingFaceTB/SmolLM2-360M-Instruct data.test=questions.csv
        cotwise eval trials=trials.jsonl router=car

      Groups (`data` holds the presets):
      $APP_CONFIG_GROUPS
      `--cfg job` prints every setting with its value.
