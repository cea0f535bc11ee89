"""Exact leave-one-out: bound each held-out score, and solve only the folds that stay open."""
