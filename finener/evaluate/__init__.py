"""Scores and folds."""
