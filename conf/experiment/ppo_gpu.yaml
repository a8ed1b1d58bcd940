# @package _global_
# PPO on four-player 21, in batches that fill a large GPU.
defaults:
  - override /game: twenty_one
  - override /learner: ppo_gpu

games: 8e7
precision: tf32
grades: 6
