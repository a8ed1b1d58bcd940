# The settings of experiment=leduc.
defaults: [mirror, _self_]
final_barrier: 0.002
