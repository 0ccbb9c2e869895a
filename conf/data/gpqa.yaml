sets:
  gpqa:
    preset: gpqa
