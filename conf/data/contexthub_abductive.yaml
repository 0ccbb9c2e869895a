sets:
  contexthub_abductive:
    preset: contexthub
    options: {logic: abductive}
