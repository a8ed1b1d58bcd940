# The settings of experiment=ppo_gpu.
defaults: [ppo, _self_]
batch: 262144
minibatch: 131072
headroom: 1.5
