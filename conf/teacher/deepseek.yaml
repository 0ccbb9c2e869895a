defaults:
  - /model/deepseek@_here_
