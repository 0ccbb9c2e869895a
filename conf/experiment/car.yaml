# @package _global_
# CAR on your own files: set data.train, and model.name for another model.
defaults:
  - override /model: smollm2_360m
name: car
