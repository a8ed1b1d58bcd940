# @package _global_
# Heads-up hold'em by self-play alone.
defaults:
  - override /game: holdem
  - override /learner: mirror

games: 6e6
game:
  players: 2
  shows_betting: true
model:
  hidden: [128, 128]
learner:
  lr: 1e-3
  batch: 8192
  magnet: 0.03
  magnet_rate: 0.01
  barrier: 0.002
  final_barrier: 0.0002
