sets:
  musr:
    preset: musr
