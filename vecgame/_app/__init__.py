"""The commands: configs, run folders, checkpoints, logs and reports."""
