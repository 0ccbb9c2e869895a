_target_: cotwise.routing.methods.Gain
name: gain
tolerance: 0.0025 # The accuracy that a cheaper threshold may give up
budget: null # The most generated tokens a question, on average
max_loss: null # The accuracy, in 0..1, that may be lost to always reasoning
