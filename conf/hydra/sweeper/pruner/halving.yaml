_target_: optuna.pruners.SuccessiveHalvingPruner
min_resource: 1 # steps are eighths of the budget
reduction_factor: 2
