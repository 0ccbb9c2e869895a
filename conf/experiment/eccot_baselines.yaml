# @package _global_
# The paper's Tables 2 to 4, with our three controls. settings/methods.yaml defines each.
defaults:
  - eccot_paper
name: eccot_baselines
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      distill.method: >-
        eccot,vanilla,step_by_step,curation,expansion,feedback,self_knowledge,answer_check,random,shortest,no_rank,no_topics,untrained_encoder
