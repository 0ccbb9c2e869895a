# @package _global_
distill:
  method: none
  student: true
  short_targets: true
  use_given: true
  samples: 1
  temperature: 0.6
  seed: 0
  references: 200
  rounds: 2
  encoder: sentence-transformers/all-MiniLM-L6-v2
  prompts:
    explain: |-
      These words mark one topic in a set of questions: {words}.
      Typical questions:
      {questions}

      In two sentences, say what this topic is about and how to reason about its questions. Do not answer them.
    topic: "The topic of the next question: {description}"
    reason: >-
      Reason step by step, in a few short steps. Then write a last line that starts with "Answer:" and gives only
      the final answer, or its letter if there are options.
    critique: Check each step of your reasoning, and say briefly what is wrong or missing in it, if anything.
    revise: >-
      Write the reasoning anew with those faults mended, without mentioning the first attempt. End with a line that
      starts with "Answer:".

topics:
  count: 50
  words: 10
  encoder: ${distill.encoder}
  vocabulary: 5000
  mrf_weight: 10.0
  steps: 150

csbert:
  encoder: ${distill.encoder}
  epochs: 1
  max_steps: 50
  batch_size: 16
  lr: 5.0e-5
  margin: 0.5
  folds: 2

rank:
  score: combined
  keep: 0.8
  drop_top: 0.0
  unit: chains
  weights: # docs/distillation.md says where they come from
    coefficient: 0.2
    agreement: 4.8
    rival: -1.6
    support: 0.2
    false_arithmetic: -3.0
    unused_numbers: -2.6
    unused_words: -0.7
    dead_results: -0.6
    odd_answer: -3.0
    odd_steps: -0.6
    length: -0.3
