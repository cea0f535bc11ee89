"""Estimates for new data, and the comparison of methods."""
