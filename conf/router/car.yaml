_target_: cotwise.routing.methods.Car
name: car
fit_on: calibration # Or `train`, as in the paper, where a model is too sure
budget: null # The most generated tokens a question, on average
max_loss: null # The accuracy, in 0..1, that may be lost to always reasoning
