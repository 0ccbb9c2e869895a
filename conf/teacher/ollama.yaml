defaults:
  - /model/ollama@_here_
