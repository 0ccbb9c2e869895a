name: signature
window: ${window}
samples: 50
C: 1.0 # null is the unpenalised Eq. 10
budget: null
max_loss: null
