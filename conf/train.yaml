defaults:
  - common
  - _self_
  - game: twenty_one
  - model: mlp
  - learner: auto
  - experiment: null
  - launcher: null
  - sweeper: null
  - override hydra/job_logging: none

opponents: null # a policy or a list, named as in evaluate.py, to train against; null is self-play
resume: null # a run folder to continue; needs no other key
init_from: null # a run folder whose weights this new run starts from; it brings its game and model
if_exists: fail # when `out` already holds a run: fail or resume
checkpoint_seconds: 10
grades: null # how often to grade the policy; null is 16 times in a default run
objective: null # the curve that ranks the run, such as error/win; null is the exact grade, if any
stop_at: null # end the run at the first grade that is this good, such as 1e-3
max_seconds: null # or after so many seconds of training
keep: null # how many evenly spaced policies to keep as generations; null leaves it to the learner
together: auto # whether a sweep trains jobs that fit together as one; auto does where that is faster
prune: false # in a sweep, stop the worst settings early
retest: 3 # how many of its best settings a pruned or Optuna sweep trains again on fresh seeds
precision: fp32 # of the networks' products in training: fp32, tf32 or bf16
graphs: true # replay training steps from CUDA graphs
