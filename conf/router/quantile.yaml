name: quantile
quantile: 0.75 # CAR's pilot
budget: null
max_loss: null
