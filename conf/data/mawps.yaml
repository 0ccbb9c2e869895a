sets:
  mawps:
    preset: mawps
