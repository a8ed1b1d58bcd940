"""The learning algorithms, a file for each. `rl` has the parts that they share."""
