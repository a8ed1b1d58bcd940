# The settings of experiment=holdem_selfplay.
defaults: [mirror, _self_]
lr: 1e-3
batch: 8192
magnet: 0.03
magnet_rate: 0.01
barrier: 0.002
final_barrier: 0.0002
