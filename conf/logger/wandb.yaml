name: wandb
project: cotwise
entity: null
