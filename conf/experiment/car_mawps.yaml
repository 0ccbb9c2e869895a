# @package _global_
# The smallest run on real data: word problems, split by template.
defaults:
  - override /model: smollm2_135m
  - override /data: mawps
name: car_mawps
modes: [short, long]
limits: {short: 16, long: 96}
optimizer: {lr: 1.0e-3}
trainer: {max_epochs: 1}
