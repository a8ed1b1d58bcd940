"""task=export: writes a run's network for use without vecgame."""

import numpy as np

from vecgame.checks import VecgameError, naming
from vecgame.cli.tasks.evaluation import Evaluation, Report, Task
from vecgame.models import NetworkPolicy
from vecgame.models.networks.export import Player
from vecgame.runs.folder import write_whole


def export(job: Evaluation) -> Report:
    """As an ONNX file, and also as a table if the game lists its observations."""
    if not job.names or not isinstance(policy := job.policy, NetworkPolicy):
        raise VecgameError(
            "task=export takes a run that has a network, as in policy=runs/first; "
            "task=strategy writes the choices of other policies"
        )
    player = Player(policy.network, job.game, policy.temperature, policy.gives_estimates)
    files, (fields, heading) = ["policy.onnx"], job.heading()
    write_whole(job.folder / files[0], player.as_onnx())
    if job.game.table_size:
        files.append("policy.npz")
        with naming(path := job.folder / files[1]):
            np.savez_compressed(path, **player.as_table())
    return fields | {"files": files}, f"{heading}\nsee {' and '.join(files)}"


EXPORT = Task(export, reads=("policy",), writes=("policy.onnx", "policy.npz"))
