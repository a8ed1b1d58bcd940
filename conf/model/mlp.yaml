_target_: vecgame.models.MLP
hidden: [64, 64] # units in each hidden layer
activation: relu # or leaky_relu, elu, gelu, silu or tanh
