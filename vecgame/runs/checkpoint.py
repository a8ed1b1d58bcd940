"""The checkpoint: one safetensors file, with a JSON record and a checksum in its metadata.

docs/runs.md specifies the format. A later format must keep reading every earlier one.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.runs.folder import CHECKPOINT, write_whole

FORMAT = 2


@dataclass(frozen=True)
class Checkpoint:
    """All that is needed to continue a run or to play its policy."""

    config: dict[str, Any]  # resolved, with every rule of the game and the budget
    game_id: str
    games: int
    updates: int
    seconds: float
    state: dict[str, Tensor]  # the learner's
    has_own_deals: bool = True  # see `Setup.training_seed`

    def save(self, folder: Path) -> None:
        """Replace the folder's checkpoint, unless the state is no longer finite."""
        state = {
            name: t.detach().to("cpu", copy=True).contiguous() for name, t in self.state.items()
        }
        if not all(t.isfinite().all() for t in state.values()):
            raise VecgameError(
                f"the weights are NaN or infinite after {self.games:,} games; try a lower "
                "learner.lr. The last good checkpoint is kept."
            )
        fields = {name: value for name, value in vars(self).items() if name != "state"}
        record = json.dumps({"format": FORMAT, **fields})
        metadata = {"vecgame": record, "sha256": _checksum(record, state)}
        write_whole(folder / CHECKPOINT, safetensors.torch.save(state, metadata))

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        """Read the checkpoint of a run folder, or that file itself."""
        path = run if run.is_file() else run / CHECKPOINT
        if not path.is_file():
            raise VecgameError(
                f"{run} holds no checkpoint ({CHECKPOINT})"
                if run.exists()
                else f"the run folder {run} does not exist"
            )
        data = path.read_bytes()
        try:
            state = safetensors.torch.load(data)
            metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
            intact = metadata["sha256"] == _checksum(metadata["vecgame"], state)
        except (safetensors.SafetensorError, ValueError, KeyError, RuntimeError):
            intact = False
        if not intact:
            raise VecgameError(f"{path} is damaged or is not a checkpoint: its checksum fails")
        record = json.loads(metadata["vecgame"])
        if (found := record.pop("format")) > FORMAT:
            raise VecgameError(f"{path} has checkpoint format {found}; upgrade vecgame to read it")
        if found == 1:
            record["has_own_deals"] = False
        return cls(**record, state=state)


def _checksum(record: str, state: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(record.encode())
    for name, tensor in sorted(state.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
