"""Hydra configs, read as `pkg://cotwise.conf`."""
