"""Questions, splits, prompts and trials."""
