"""Training on Ray Train: how many workers fit, their start, and what each of them does."""
