# @package _global_
# CAR on a generated task, in minutes on a laptop.
defaults:
  - override /model: smollm2_135m
  - override /data: toy
name: demo
modes: [short, long]
limits: {short: 8, long: 64}
finetune: {batch_size: 8}
optimizer: {lr: 1.0e-3}
trainer: {max_epochs: 1}
