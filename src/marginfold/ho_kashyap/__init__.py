"""The Ho–Kashyap iteration, on one training set or on many folds at once."""
