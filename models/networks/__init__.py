"""The default network, and how any network is asked for its values."""
