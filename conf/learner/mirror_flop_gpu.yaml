# The settings of experiment=flop_holdem_gpu.
defaults: [mirror_flop, _self_]
lr: 3e-3
batch: 65536
minibatch: 16384
magnet: 0.6
magnet_rate: 0.01
barrier: 0.008
final_barrier: 0.0025
headroom: 1.25 # trained hands are a fifth longer than random ones
