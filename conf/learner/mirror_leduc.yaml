# The settings of experiment=leduc.
defaults: [mirror, _self_]
lr: 5e-3
batch: 4096
