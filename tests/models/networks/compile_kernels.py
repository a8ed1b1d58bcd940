"""Compiles the Triton kernels for a card that is not there, and prints their shared memory."""

import sys
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from vecgame import Leduc
from vecgame.engines import open_engine
from vecgame.engines.devices import CPU
from vecgame.models import MLP, PPO, SelfPlay, Setup
from vecgame.models.networks import fusion

target, seen = GPUTarget("cuda", int(sys.argv[1]), 32), set()
card = SimpleNamespace(
    get_current_target=lambda: target, get_current_device=lambda: 0, get_current_stream=lambda _: 0
)
triton.runtime.driver.set_active(card)


def compile_only(kernel, *arguments, grid, warmup, run=triton.JITFunction.run, **constants):
    compiled = run(kernel, *arguments, grid=grid, warmup=True, **constants)
    assert "wgmma" not in compiled.asm["ptx"] and "tcgen05" not in compiled.asm["ptx"]
    if compiled.hash not in seen:
        seen.add(compiled.hash)
        print(compiled.name, compiled.metadata.shared, flush=True)


fusion.has_triton = lambda _: True
triton.JITFunction.run = compile_only
for hidden in [64, 64], [fusion.MOST_UNITS] * fusion.MOST_LAYERS:
    setup = Setup(
        open_engine(Leduc(), CPU), lambda hidden=hidden: MLP(Leduc(), hidden, "relu", True)
    )
    SelfPlay(setup, batch=64).next_update()
PPO(setup, batch=64).next_update()
