"""Exports a network, as ONNX or as a table, so that it can play without PyTorch."""

import copy
import json
import logging
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line
from vecgame.core import Game
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU
from vecgame.models.networks.outputs import of_legal_actions

_ROWS_IN_CACHE = 4096


class Player(nn.Module):
    """A copy of a network with named outputs, including the action that its policy would choose.

    docs/python.md lists them.
    """

    def __init__(
        self, network: nn.Module, game: Game, temperature: float, gives_estimates: bool
    ) -> None:
        super().__init__()
        self.network, self._game = copy.deepcopy(network).cpu(), game
        self._temperature, self._names = temperature, ["action", "values"]
        self._names += ["win"] * gives_estimates + ["probabilities"] * bool(temperature)
        self._bounds = game.reward_range if gives_estimates and not temperature else None
        self._labels = {"fields": game.fields, "actions": game.actions}
        self.eval()

    def forward(self, observation: Tensor, legal: Tensor) -> tuple[Tensor, ...]:
        out = self.network(observation, legal)
        values = of_legal_actions(out[:, :-1], legal, self._bounds)
        parts = {"action": values.argmax(1), "values": values, "win": out[:, -1].sigmoid()}
        if self._temperature:
            parts["probabilities"] = (values / self._temperature).softmax(1)
        return tuple(parts[name] for name in self._names)

    @torch.no_grad()
    def as_table(self) -> dict[str, Any]:
        """The inputs and outputs for each of the game's observations, with the columns' names."""
        inputs = self._game.observations()
        chunks = zip(*(each.split(_ROWS_IN_CACHE) for each in inputs), strict=True)
        by_chunk = [self(observation.clone(), legal.clone()) for observation, legal in chunks]
        columns = *inputs, *map(torch.cat, zip(*by_chunk, strict=True))
        table = dict(zip(["observation", "legal", *self._names], columns, strict=True))
        return {name: np.asarray(each) for name, each in (table | self._labels).items()}

    def as_onnx(self) -> bytes:
        """An ONNX model from `observation` and `legal`, with those names as JSON metadata."""
        if not find_spec("onnxscript"):
            raise VecgameError("exporting needs ONNX: pip install onnx onnxscript")
        _, state = TensorEngine(self._game, CPU).start(torch.arange(3))
        tables, name = {0: torch.export.Dim("tables")}, type(self.network).__name__
        logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):  # PyTorch's, about its own internals
                program = torch.onnx.export(
                    self,
                    (state.observation.long(), state.legal),  # runtimes lack operators for int16
                    input_names=["observation", "legal"],
                    output_names=self._names,
                    dynamic_shapes=(tables, tables),
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            cause = first_line(error.__cause__ or error)
            raise VecgameError(f"{name} cannot be exported: {cause}") from error
        assert program is not None
        if not program.model_proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
            raise VecgameError(
                f"{name} would export for one number of tables only; "
                "write `x.shape[0]` where it has `len(x)`"
            )
        program.model.metadata_props.update({k: json.dumps(x) for k, x in self._labels.items()})
        return bytes(program.model_proto.SerializeToString())
