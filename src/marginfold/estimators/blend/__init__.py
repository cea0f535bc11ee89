"""Choose among a few SVMs, or average them, for about the cost of fitting each a few times."""
