# Keys that both commands take.
device: auto # auto, cpu, cuda, cuda:N or mps; auto takes the fastest for the job
backend: auto # auto, torch or numba; auto takes the kernel where it can
seed: 0
games: null # how many to play in all; null leaves it to the learner or the task
tables: null # how many to play at once; it never changes a result
threads: null # CPU threads; null uses every core
out: null # the folder to write; null makes a new one under outputs/ or multirun/
trust: false # let a run folder import code that came with it

hydra:
  # Microseconds keep apart two runs that start together.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  # Hydra would write its files before the job could check that its folder is free.
  output_subdir: null
  # Hydra would print what every library logs, under its own name. A sweep lists its own jobs.
  hydra_logging:
    root:
      level: WARNING
    loggers:
      matplotlib: {level: ERROR}
      numba: {level: ERROR}
