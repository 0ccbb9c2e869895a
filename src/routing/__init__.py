"""Routers, in NumPy and scikit-learn."""
