"""The two commands: their configs, their command lines, and how they report."""
