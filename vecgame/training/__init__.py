"""The training loop.

`compose` turns a command line into a `Job`, and `spec` that into a frozen `RunSpec`. A `Trainer`
takes one or more of those and updates them as one `Stack`. An `Evaluator` grades them, and each
run, a `Member`, has a `Logger` and a `Checkpointer`.
"""
