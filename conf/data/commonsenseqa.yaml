sets:
  commonsenseqa:
    preset: commonsenseqa
