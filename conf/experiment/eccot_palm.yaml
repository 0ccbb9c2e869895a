# @package _global_
# Does the filter help? PaLM 540B's real chains on CommonsenseQA, at a size for two cores. Needs data.root.
defaults:
  - eccot_paper
  - override /model: smollm2_135m
  - override /data: commonsenseqa
name: eccot_palm
data:
  sets: {commonsenseqa: {options: {all_chains: true}}}
  max_train: 2000
  max_calibration: 32
  max_test: 600
distill: {references: 600}
limits: {short: 16, long: 128}
prompts: {extract: never}
optimizer: {lr: 1.0e-3}
trainer: {max_epochs: 1}
