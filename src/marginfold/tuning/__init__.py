"""Folds, held-out scores and the choice of a candidate."""
