"""Fitted records: what prediction and a model file need, checked when made."""
