# @package _global_
# Leduc poker on a large GPU, where a larger batch takes hardly longer and has less noise.
defaults:
  - override /game: leduc
  - override /learner: mirror_leduc_gpu

games: 2e8
grades: 20
