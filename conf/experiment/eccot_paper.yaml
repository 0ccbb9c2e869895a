# @package _global_
# ECCoT with all of the paper's parts: topics for the teacher, CSBert in the score, and one cut across each set.
defaults:
  - eccot
name: eccot_paper
topics: {count: 50}
rank: {keep: 0.8, refit: false, weights: {coefficient: 0.2}}
