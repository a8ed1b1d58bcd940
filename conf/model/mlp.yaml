_target_: vecgame.models.MLP
hidden: [64, 64] # units in each hidden layer
activation: relu # or leaky_relu, elu, gelu, silu or tanh
win_per_action: true # a chance of winning for each action, of which the best action's is given
