sets:
  math500:
    preset: math500
    kind: math
