defaults:
  - /model/smollm2_360m@_here_
