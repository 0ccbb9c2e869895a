# @package _global_
# The paper's Table 5: the same kept chains, and students of several sizes.
defaults:
  - eccot_paper
name: eccot_scaling
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.name: HuggingFaceTB/SmolLM2-135M-Instruct,HuggingFaceTB/SmolLM2-360M-Instruct,HuggingFaceTB/SmolLM2-1.7B-Instruct
