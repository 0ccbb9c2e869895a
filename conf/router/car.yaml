name: car
fit_on: calibration # the paper fits on train
budget: null
max_loss: null
