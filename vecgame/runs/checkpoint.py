"""The checkpoint: one safetensors file, with a JSON record and a checksum in its metadata.

docs/runs.md specifies the format. A later format must keep reading every earlier one.
"""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from vecgame.checks import VecgameError
from vecgame.runs import migrate
from vecgame.runs.folder import CHECKPOINT

FORMAT = 4
BEST = "best"  # the name of the saved policy with the best grade


class SavedPolicy(NamedTuple):
    """A learner's `policy_state` at an earlier update."""

    games: int
    updates: int
    grade: float | None
    state: dict[str, Tensor]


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
    is_graded_on_its_deck: bool = True  # if not, twenty-one is solved on the infinite deck
    policies: dict[str, SavedPolicy] = field(default_factory=dict)
    earlier_budgets: list[int] = field(default_factory=list)  # if a resume has changed `games`
    batch_growth: tuple[float, float] = (1, 1)  # `Growth.factors`

    def budgets_before(self, budget: int | None) -> list[int]:
        """The `earlier_budgets` of the run once it goes on with this one."""
        is_changed = self.games and self.config["games"] != budget
        return [*self.earlier_budgets, *([self.config["games"]] if is_changed else [])]

    def as_bytes(self) -> bytes:
        """The contents of its file, unless the state is no longer finite."""
        tensors = dict(self.state)
        for name, policy in self.policies.items():
            tensors |= {_prefix(name) + key: tensor for key, tensor in policy.state.items()}
        state = {key: t.detach().to("cpu", copy=True).contiguous() for key, t in tensors.items()}
        if not all(t.isfinite().all() for t in state.values()):
            raise VecgameError(
                f"the weights are NaN or infinite after {self.games:,} games; try a lower "
                "learner.lr. The last good checkpoint is kept."
            )
        fields = {name: value for name, value in vars(self).items() if name != "state"}
        fields["policies"] = {
            name: {"games": each.games, "updates": each.updates, "grade": each.grade}
            for name, each in self.policies.items()
        }
        record = json.dumps({"format": FORMAT, **fields})
        metadata = {"vecgame": record, "sha256": _checksum(record, state)}
        return safetensors.torch.save(state, metadata)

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
        if found < FORMAT:
            record = migrate.current_record(record, found)

        def current(state: dict[str, Tensor], at: dict[str, Any]) -> dict[str, Tensor]:
            if found == FORMAT:
                return state
            return migrate.current_state(state, at["games"], at["updates"])

        for name, policy in record["policies"].items():
            keys = [key for key in state if key.startswith(_prefix(name))]
            own = {key.removeprefix(_prefix(name)): state.pop(key) for key in keys}
            record["policies"][name] = SavedPolicy(**policy, state=current(own, policy))
        record["batch_growth"] = tuple(record.get("batch_growth", (1, 1)))
        return cls(**record, state=current(state, record))


def _prefix(policy: str) -> str:
    return f"policies/{policy}/"


def _checksum(record: str, state: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(record.encode())
    for name, tensor in sorted(state.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
