sets:
  lsat:
    preset: lsat
