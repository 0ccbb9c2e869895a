# @package _global_
defaults:
  - car_qwen
  - override /model: llama3_1_8b
name: car_llama
