_target_: vecgame.models.League
lr: 0.01 # the learning rate, before the schedule and the warm-up
optimizer: adam # or a class of torch.optim such as RMSprop, or the import path of your own
optimizer_kwargs: null # for that class, such as {momentum: 0.9}
size: 4 # members, 2 to 32
survivors: null # how many stay after each ranking; null is half
generation: 600000 # the most games in a generation; a budget has at least 12 generations
batch: 2048 # games an update
redraws: null # rollouts of each action at a sampled state; null is 64 divided by the seats
focus: 0.02 # states whose two best values are about this close are sampled most
epsilon: null # the chance of a random action; null is 1/128 for each action that the game has
schedule: linear # of the learning rate over the budget: linear or cosine to 0, or constant
warmup: 400 # updates over which the learning rate rises from 0; at most a tenth of the budget
betas: [0.8, 0.99] # of Adam
weight_decay: 0 # decoupled, as in AdamW
max_grad_norm: null # clips the gradient; null does not
ema_span: 0.125 # the share of the updates so far that the EMA spans; 0 is no EMA
advantage_weight: 1 # of loss/advantage
value_weight: 0.4 # of loss/value
win_weight: 0.06 # of loss/win
