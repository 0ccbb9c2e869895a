defaults:
  - /model/openrouter@_here_
