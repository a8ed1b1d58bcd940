"""What `train.py` does around a learner: the run loop, grades, logs and devices."""
