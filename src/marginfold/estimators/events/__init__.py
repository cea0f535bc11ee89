"""`EventDetector`, and the steps of its fit."""
