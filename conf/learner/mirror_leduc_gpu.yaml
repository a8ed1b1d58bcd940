# The settings of experiment=leduc_gpu.
defaults: [mirror_leduc, _self_]
batch: 32768
final_barrier: 0.002
headroom: 1.5
