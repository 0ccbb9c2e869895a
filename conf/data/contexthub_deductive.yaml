sets:
  contexthub_deductive:
    preset: contexthub
    options: {logic: deductive}
