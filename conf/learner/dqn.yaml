_target_: vecgame.models.DQN
lr: 3e-3 # falls to 0 over the budget
optimizer: adam # or a class of torch.optim such as RMSprop, or the import path of your own
optimizer_kwargs: null # for that class, such as {momentum: 0.9}
batch: 4096 # games an update
minibatch: 2048 # stored decisions a gradient step
steps: 4 # gradient steps an update
buffer_size: 200000 # transitions in the replay buffer
epsilon: 0.2 # the share of random actions in training
tau: 0.05 # how far the target network follows in a step
headroom: 2 # a GPU's batch starts with room for games so many times as long as random ones
