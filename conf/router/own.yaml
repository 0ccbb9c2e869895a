_target_: ??? # Your class, with `fit(trials, seed)`. Further keys are its arguments
name: own # Its name in the report
