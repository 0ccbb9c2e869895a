defaults:
  - /model/smollm2_1_7b@_here_
