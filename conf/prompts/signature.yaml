# Token Signature, Appendix A.
defaults:
  - car
short:
  number: >-
    Your answer must not include any reasoning step. You must only write your numerical answer directly.
    You only output 'The answer is <answer>' where <answer> is the numerical answer to the problem.
  choice: >-
    Your answer must not include any reasoning. You must write your answer directly.
    Write the answer in the following format: 'Answer: <Your Answer Letter Choice>'
  text: >-
    Your answer must not include any reasoning. You must write your answer directly.
    Write the answer in the following format: 'Answer: <Your Answer>'
long: Let's think step by step.
extract: always
untuned_short: null
