defaults:
  - sampler: tpe # or random, gp or cmaes
  - pruner: median # or halving; it acts only with prune=true
  - _self_

_target_: optuna
n_trials: 12
n_jobs: null # trials in a round; null is 4, or one for each worker if those are more
direction: null # minimize or maximize; null follows the objective
storage: null # a database such as sqlite:///all.db; null is study.db in the sweep's folder
study_name: null # in that database; null is the sweep's folder
params: null # keys to search, as on the command line
