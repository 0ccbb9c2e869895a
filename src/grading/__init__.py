"""Read the answer that a reply states, and score it."""
