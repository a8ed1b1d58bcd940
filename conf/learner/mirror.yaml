_target_: vecgame.models.Mirror
lr: 0.01 # falls to 0 over the budget
optimizer: adam # or a class of torch.optim such as RMSprop, or the import path of your own
optimizer_kwargs: null # for that class, such as {momentum: 0.9}
batch: 2048 # games an update
minibatch: 2048 # decisions a gradient step; a game with few observations takes one step an update
rollouts: false # value every action by a rollout on the same cards, in the place of a critic
gae_lambda: 0.8 # 1 learns from rewards alone, and 0 from the critic's value of the next decision
magnet: 2 # the weight of the policy's divergence from the magnet, in stakes
magnet_rate: 0.03 # how far the magnet follows the policy in a step
barrier: 0.03 # about what each bad action may cost at a decision, in stakes
final_barrier: 0.004 # it falls to this over the budget
headroom: 2 # a GPU's batch starts with room for games so many times as long as random ones
