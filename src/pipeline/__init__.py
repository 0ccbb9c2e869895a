"""The experiments (start at experiments.py), their config, and the cache that their stages share."""
