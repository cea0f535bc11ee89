"""Five methods side by side, as in Table 1 of Lauer et al. (2004)."""
