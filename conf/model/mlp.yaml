_target_: vecgame.models.MLP
hidden: [64, 64] # units in each hidden layer
