"""Semismooth Newton steps on the primal, inside a proximal-point iteration on the dual."""
