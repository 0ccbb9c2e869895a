# @package _global_
# The paper's Tables 2 to 4, with our two controls. settings/methods.yaml defines each.
defaults:
  - eccot
name: eccot_baselines
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      distill.method: >-
        eccot,vanilla,step_by_step,curation,expansion,feedback,self_knowledge,answer_check,random,no_rank,no_topics,untrained_encoder
