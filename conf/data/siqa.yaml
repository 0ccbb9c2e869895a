sets:
  siqa:
    preset: siqa
