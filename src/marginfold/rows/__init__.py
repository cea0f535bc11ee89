"""Stored rows behind a few operations, so that no algorithm is written twice."""
