"""What every estimator shares: its base, settings, model, state, checks and results."""
