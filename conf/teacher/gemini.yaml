defaults:
  - /model/gemini@_here_
