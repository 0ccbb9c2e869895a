defaults:
  - /model/llama_cpp@_here_
