"""Fitted models: frozen records that hold what prediction needs, and check themselves."""
