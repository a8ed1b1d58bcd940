# The settings of experiment=flop_holdem.
defaults: [mirror, _self_]
lr: 2e-3
batch: 8192
minibatch: 4096
rollouts: true
magnet: 0.25
magnet_rate: 0.002
barrier: 0.02
final_barrier: 0.005 # with less, noise makes the policy easier to exploit again
