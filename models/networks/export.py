"""Exports a network to ONNX, so that it can play without PyTorch."""

import copy
import logging
import warnings
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU


class _Player(nn.Module):
    """A network with named outputs, including the action that a `NetworkPolicy` would choose."""

    def __init__(self, network: nn.Module, temperature: float, estimates_wins: bool) -> None:
        super().__init__()
        self.network, self.temperature = network, temperature
        self.names = ["action", "values"]
        self.names += ["win"] * estimates_wins + ["probabilities"] * bool(temperature)

    def forward(self, observation: Tensor, legal: Tensor) -> tuple[Tensor, ...]:
        out = self.network(observation, legal)
        values = out[:, :-1].masked_fill(~legal, -torch.inf)
        parts = {"action": values.argmax(1), "values": values, "win": out[:, -1].sigmoid()}
        if self.temperature:
            parts["probabilities"] = (values / self.temperature).softmax(1)
        return tuple(parts[name] for name in self.names)


def as_onnx(network: nn.Module, game: Game, temperature: float, estimates_wins: bool) -> bytes:
    """An ONNX model from `observation` and `legal`; docs/python.md lists its outputs."""
    if not find_spec("onnxscript"):
        raise VecgameError("exporting needs ONNX: pip install onnx onnxscript")
    player = _Player(copy.deepcopy(network).cpu(), temperature, estimates_wins).eval()
    _, state = TensorEngine(game, CPU).start(torch.arange(3))
    tables = {0: torch.export.Dim("tables")}
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, about its own internals
            program = torch.onnx.export(
                player,
                (state.observation.long(), state.legal),  # runtimes lack many operators for int16
                input_names=["observation", "legal"],
                output_names=player.names,
                dynamic_shapes=(tables, tables),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise VecgameError(f"{type(network).__name__} cannot be exported: {cause}") from error
    assert program is not None
    if not program.model_proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise VecgameError(
            f"{type(network).__name__} would export for one number of tables only; "
            "write `x.shape[0]` where it has `len(x)`"
        )
    return bytes(program.model_proto.SerializeToString())
