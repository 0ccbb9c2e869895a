# @package _global_
# Section 6.2: temperature and top-k.
defaults:
  - token_signature
name: signature_sampling
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sampling.temperature: 0.3,0.7,0.9
      sampling.top_k: 5,20
