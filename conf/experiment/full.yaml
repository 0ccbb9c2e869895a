# @package _global_
# All three papers: the student learns a short, a draft and a long mode from answers and chosen chains, and is routed.
defaults:
  - override /model: smollm2_360m
name: full
distill: {method: eccot, drafts: true}
prompts: # A mode that is trained needs no demonstrations
  draft: Please reason briefly before the answer
  modes: {draft: {shots: 0}}
