# @package _global_
# Heads-up hold'em by self-play alone.
defaults:
  - override /game: holdem
  - override /learner: mirror_holdem

games: 6e6
game:
  players: 2
  shows_betting: true
model:
  hidden: [128, 128]
