# Arguments of Lightning's Trainer. Add others with a plus sign: +trainer.val_check_interval=0.5
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto
max_epochs: 3
max_steps: -1
limit_train_batches: 1.0
accumulate_grad_batches: 1
gradient_clip_val: 1.0
enable_progress_bar: true
