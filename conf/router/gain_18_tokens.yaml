# That of car_mixed: a third below always reasoning, on its calibration questions.
defaults:
  - gain
budget: 18
