sets:
  multiarith:
    preset: multiarith
