# @package _global_
# Predict from probes alone whether reasoning helps. The questions need no answers.
name: signature_only
finetune: {method: none}
modes: [probe]
