_target_: lightning.pytorch.loggers.WandbLogger
name: wandb
project: cotwise # The W&B project
entity: null # Its team
