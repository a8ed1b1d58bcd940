# The settings of experiment=flop_holdem_gpu.
defaults: [mirror_flop, _self_]
lr: 1e-3
batch: 65536
minibatch: 16384
final_barrier: 0.003
headroom: 1.25 # trained hands are a fifth longer than random ones
