# @package _global_
# Six-player hold'em by self-play on a large GPU.
defaults:
  - override /game: holdem
  - override /learner: mirror_holdem_gpu

games: 1e8
precision: tf32
game:
  players: 6
  shows_betting: true
model:
  hidden: [256, 256]
