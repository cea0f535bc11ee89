"""The SVM estimators and the path function."""
