# @package _global_
# Is a routed student as good as one that always reasons? `full`, trained as `students` are and on their files.
defaults:
  - full
name: students_routed
modes: [short, draft, long]
limits: {short: 6, long: 192}
prompts: {extract: never}
untuned: 0
finetune: {batch_size: 8, rank: 8, alpha: 16}
optimizer: {lr: 1.0e-3}
trainer: {max_epochs: 1}
