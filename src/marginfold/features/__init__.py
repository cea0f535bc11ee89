"""Features of sensor windows, and their selection."""
