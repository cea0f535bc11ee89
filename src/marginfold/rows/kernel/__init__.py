"""Kernel values: made on demand, cached, and used for prediction."""
