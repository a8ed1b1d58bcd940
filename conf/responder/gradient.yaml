# For any game: a policy gradient, which needs only one network call for each decision.
name: gradient
games: 3000000
deals: 200000 # on which the gain is measured
warm_start: true # against a run that plays a mix, start from its model and weights
model: {_target_: vecgame.models.MLP, hidden: [64, 64]}
learner: {_target_: vecgame.models.PPO, entropy: 0.001, gae_lambda: 0.9}
