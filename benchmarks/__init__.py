"""Speed and memory, measured. `python -m benchmarks --help` says how."""

import vecgame  # noqa: F401  (before PyTorch, as in the commands)
