_target_: vecgame.models.PPO
lr: 3e-3 # falls to 0 over the budget
optimizer: adam # or a class of torch.optim such as RMSprop, or the import path of your own
optimizer_kwargs: null # for that class, such as {momentum: 0.9}
batch: 4096 # games an update
minibatch: 2048 # decisions a gradient step
epochs: 1 # passes over each update's decisions
clip: 0.2
gae_lambda: 0.6 # the lambda of generalised advantage estimation
entropy: 0.006 # the weight of the policy's entropy, in stakes
magnet: 0 # the weight of its divergence from the magnet, in stakes
magnet_rate: 0.01 # how far the magnet follows the policy in an update; 0 holds it still
headroom: 2 # a GPU's batch starts with room for games so many times as long as random ones
