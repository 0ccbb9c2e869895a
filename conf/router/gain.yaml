name: gain
tolerance: 0.0025
budget: null
max_loss: null
