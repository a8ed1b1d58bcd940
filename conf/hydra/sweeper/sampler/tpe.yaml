_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: 4 # random ones, before it starts to choose
