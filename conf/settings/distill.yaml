# @package _global_
distill:
  method: none # `eccot`, or a baseline or ablation. With a teacher, `none` becomes `rationales`, which writes the missing ones
  filters: null # A list of `_target_`s, in place of the method's own filters
  student: true # False stops after the filters
  short_targets: true # False trains the long mode alone
  use_given: true # A row's `rationale` is its chain
  samples: 1 # The teacher's chains for a question
  temperature: 0.6 # Of those samples
  seed: 0 # Of topics and samples, so that another `seed` pays for no new ones
  references: 200 # Test questions whose chains are compared with the teacher's
  rounds: 2 # Of `self_knowledge`
  encoder: sentence-transformers/all-MiniLM-L6-v2 # The default sentence encoder
  prompts: # What the teacher is told; see conf/settings/distill.yaml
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
  count: 50 # 0 fits none
  words: 10 # That stand for a topic
  encoder: ${distill.encoder} # The pretrained encoder that it starts from
  vocabulary: 5000 # The most words
  mrf_weight: 10.0 # The paper's λ
  steps: 150 # Of 256 questions each

csbert:
  encoder: ${distill.encoder} # The pretrained encoder that it starts from
  epochs: 1 # In each fold. 0 leaves the encoder untrained
  max_steps: 50 # In each fold
  batch_size: 16 # True triples a step, each with its false ones
  lr: 5.0e-5 # AdamW's peak rate
  margin: 0.5 # The cosine distance at which a false triple costs nothing
  folds: 2 # 1 scores chains with the encoder that trained on them

rank:
  score: combined # Or `coefficient`, the paper's plain score
  keep: 0.8 # The share kept, of the chains that pass the answer check
  drop_top: 0.0 # The share cut from the top, as in the paper's figure
  unit: chains # Or `steps`
  weights: # Of each signal in the combined score; see [the filter](distillation.md#the-filter)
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
