# Arguments of Lightning's Trainer. Add others with a plus sign: +trainer.val_check_interval=0.5
accelerator: auto # Or `cpu`, `cuda` or `mps`
devices: 1 # On each node: a number, a list of indices, or `auto` for all visible GPUs. torchrun's count replaces 1
num_nodes: 1 # Machines. torchrun's count replaces 1
strategy: auto # `ddp` copies the model to each device and `fsdp` shards it. `auto` shards when the model needs it
precision: auto # Or `32`, `bf16` or `16`. `auto` is the fastest that the device has
max_epochs: 3 # Passes over the training questions, or -1 to leave the end to max_steps
max_steps: -1 # Optimizer steps in all, or -1 for no limit
limit_train_batches: 1.0 # Optimizer steps in an epoch: a number, or a share of them
accumulate_grad_batches: 1 # Fewest micro-batches in a step. It does not change the gradient
gradient_clip_val: 1.0 # Largest norm of the gradient, or null
enable_progress_bar: true # Show progress bars
