sets:
  piqa:
    preset: piqa
