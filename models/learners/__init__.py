"""The learners, and the parts that they are built from."""
