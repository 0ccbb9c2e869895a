_target_: ??? # Any Lightning logger. Further keys are its arguments, and its `save_dir` is the run folder
name: own
