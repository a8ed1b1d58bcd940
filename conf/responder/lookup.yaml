# For a game that lists its observations: every action is played out at close decisions.
name: lookup
games: 20000000
deals: 2000000 # on which the gain is measured
model: {_target_: vecgame.models.MLP, hidden: [64, 64]}
learner: {_target_: vecgame.models.SelfPlay}
