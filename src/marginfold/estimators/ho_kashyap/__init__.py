"""The Ho–Kashyap estimators."""
