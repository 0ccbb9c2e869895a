sets:
  gsm8k:
    preset: gsm8k
