# @package _global_
# The ECCoT paper's teacher, student and data.
defaults:
  - eccot_paper
  - override /model: llama3_1_8b
  - override /teacher: llama3_3_70b
  - override /data: [anli, svamp, commonsenseqa]
name: eccot_llama
distill: {use_given: false, samples: 1}
finetune: {batch_size: 8}
optimizer: {lr: 5.0e-5, warmup: 0.0}
trainer: {devices: auto}
