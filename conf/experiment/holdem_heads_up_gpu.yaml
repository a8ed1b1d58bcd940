# @package _global_
# Heads-up hold'em by self-play on a large GPU.
defaults:
  - override /game: holdem
  - override /learner: mirror_holdem_gpu

games: 5e7
precision: tf32
game:
  players: 2
  shows_betting: true
model:
  hidden: [128, 128]
