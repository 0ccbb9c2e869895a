sets:
  arc_easy:
    preset: arc
    options: {part: easy}
