# @package _global_
# A student that always reasons, taught on the best chain of each question. Set data.train, and a teacher unless the rows have rationales.
defaults:
  - override /model: smollm2_360m
  - override /router: none
name: eccot
distill: {method: eccot, short_targets: false}
modes: [short, long]
finetune: {rank: 8, alpha: 16} # LLaMA-Factory's defaults, as in the paper
