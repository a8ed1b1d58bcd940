# The same at a lower learning rate, which finds more against some players and less against others.
name: slow_gradient
games: 3000000
deals: 200000
warm_start: true
model: {_target_: vecgame.models.MLP, hidden: [64, 64]}
learner: {_target_: vecgame.models.PPO, lr: 0.001, entropy: 0.001, gae_lambda: 0.9}
