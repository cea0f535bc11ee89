"""Sensor windows from archives, folders and long tables."""
