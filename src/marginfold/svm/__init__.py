"""Hinge, pinball and hard-margin SVMs as one problem with different bounds."""
