defaults:
  - /model/vllm@_here_
