"""Every SVM as one dual problem, whose loss is data, and the solvers for it."""
