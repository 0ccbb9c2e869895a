sets:
  strategyqa:
    preset: strategyqa
