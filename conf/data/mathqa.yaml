sets:
  mathqa:
    preset: mathqa
