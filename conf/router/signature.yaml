_target_: cotwise.routing.methods.Signature
name: signature
window: ${window} # Probe tokens that it reads
samples: 50 # Calibration questions that it is fitted on
C: 1.0 # scikit-learn's penalty, as in the authors' code; null is the unpenalised Eq. 10
budget: null # The most generated tokens a question, on average
max_loss: null # The accuracy, in 0..1, that may be lost to always reasoning
