# @package _global_
# Section 3.3: open models vote on each question for a model that gives no log-probabilities.
defaults:
  - token_signature
  - override /model: openai
name: dynamic_cot_transfer
modes: [short, long]
voters:
  - meta-llama/Llama-3.2-3B-Instruct
  - mistralai/Mistral-7B-Instruct-v0.3
  - microsoft/Phi-3.5-mini-instruct
  - meta-llama/Llama-3.1-8B-Instruct
