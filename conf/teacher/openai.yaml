defaults:
  - /model/openai@_here_
