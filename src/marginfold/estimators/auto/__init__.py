"""Estimators that take raw data, and choose their own preparation and model."""
