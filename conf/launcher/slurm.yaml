# @package _global_
# One Slurm job for each stack or lone run. If it is preempted or out of time, it resumes.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    gpus_per_node: 1 # without it Submitit hides the GPU
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 60
    max_num_timeout: 10
    signal_delay_s: 60

if_exists: resume
