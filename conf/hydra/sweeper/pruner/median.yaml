_target_: optuna.pruners.MedianPruner
n_startup_trials: 4 # finished ones, before it starts to prune
