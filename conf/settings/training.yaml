# @package _global_
finetune:
  method: lora # Or `full`, or `none`
  batch_size: 16 # Questions in an optimizer step, over all devices
  rank: 16 # LoRA's rank
  alpha: 32 # LoRA's scale
  dropout: 0.0 # LoRA's dropout
  vision: false # Train the vision tower too
  micro_batch_tokens: null # Most tokens in a forward pass: by default 512 on a CPU (1,024 in float32), and what fits on a GPU. A sequence is never split
  share_prefix: true # False forces plain rows
  checkpoint_activations: auto # Less memory for more arithmetic. `auto`: only in a forward pass that would not fit
  flash_attention: true # PyTorch's flash attention over the packed questions, in 16 bits on an Ampere or newer GPU
  compile: auto # Compile the layers, where flash attention runs. `auto`: where the run is long enough to gain
  checkpoint_seconds: 300 # Between checkpoints

optimizer:
  lr: 2.0e-4 # AdamW's peak rate. Full fine-tuning wants a far lower one
  weight_decay: 0.0 # AdamW's
  warmup: 0.05 # A share of the steps
  schedule: cosine # Or `linear`, or `constant`
