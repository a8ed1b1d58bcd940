"""Networks, policies and learners."""
