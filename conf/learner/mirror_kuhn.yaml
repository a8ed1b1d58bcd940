# The settings of experiment=kuhn.
defaults: [mirror, _self_]
lr: 3e-3
barrier: 0.01
final_barrier: 0.0005
