"""Stages, and the runner that caches them."""
