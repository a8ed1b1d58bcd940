"""Shortens OpenMP's busy waiting. It has effect only if it is imported before PyTorch.

By default an idle thread spins for milliseconds. Once other work shares the cores, each of a
training step's many small parallel regions then waits out a time slice, and a run takes ten times
as long.
"""

import os

os.environ.setdefault("GOMP_SPINCOUNT", "1000")
