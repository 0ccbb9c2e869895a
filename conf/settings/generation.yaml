# @package _global_
generation:
  batch_size: 64 # The most rows in a local batch
  batch_tokens: 65536 # The most rows times positions in it
