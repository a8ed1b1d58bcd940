_target_: vecgame.models.OriginalLeague
lr: 0.005
epochs: 2000 # full-batch steps a generation
first_games: 500 # of coin-flip play
generation: 200 # games
test_games: 1000 # deals in the closing test
