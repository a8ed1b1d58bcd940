# @package _global_
# Flop hold'em on a large GPU.
defaults:
  - override /game: flop_holdem
  - override /learner: mirror_flop_gpu

games: 3e8
precision: tf32
model:
  hidden: [128, 128, 128]
