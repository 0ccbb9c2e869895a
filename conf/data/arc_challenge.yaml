sets:
  arc_challenge:
    preset: arc
    options: {part: challenge}
