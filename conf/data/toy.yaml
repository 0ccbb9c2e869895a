sets:
  toy:
    preset: toy
    options:
      seed: ${seed}
      train: 640
      calibration: 200
      test: 300
    note: >-
      toy is a generated task of look-ups and three-step sums. Only the sums have rationales, so reasoning
      on a look-up tends to go astray. It shows the method at work, and says nothing about real questions.
