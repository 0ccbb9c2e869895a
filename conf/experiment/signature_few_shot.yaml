# @package _global_
# Section 6.3: zero-shot against few-shot reasoning.
defaults:
  - token_signature
name: signature_few_shot
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      prompts.shots: 0,3
