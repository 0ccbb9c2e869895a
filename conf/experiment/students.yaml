# @package _global_
# Which chains teach best? A student at a size for two cores, on files that benchmarks/teacher_chains.py writes.
defaults:
  - eccot
  - override /model: smollm2_135m
name: students
data: {max_calibration: 8}
limits: {short: 6, long: 192}
prompts: {extract: never}
untuned: 0
finetune: {batch_size: 8}
optimizer: {lr: 1.0e-3}
trainer: {max_epochs: 1}
