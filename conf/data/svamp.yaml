sets:
  svamp:
    preset: svamp
