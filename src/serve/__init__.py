"""Bundles, and answering from them."""
