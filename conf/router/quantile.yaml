_target_: cotwise.routing.methods.Quantile
name: quantile
quantile: 0.75 # The share of questions that stay short, as in CAR's pilot
budget: null # The most generated tokens a question, on average
max_loss: null # The accuracy, in 0..1, that may be lost to always reasoning
