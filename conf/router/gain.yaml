_target_: cotwise.routing.methods.Gain
name: gain
ladder: null # The modes that it may ask in, from cheapest to dearest: `long` and up to four others. By default all of `modes`
tolerance: 0.01 # The expected accuracy that a cheaper policy may give up
budget: null # The most generated tokens a question, on average
max_loss: null # The accuracy, in 0..1, that may be lost to always reasoning
