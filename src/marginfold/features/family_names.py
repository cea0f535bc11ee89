"""The names of the signal families, apart from their code so that `--help` imports nothing."""

FAMILY_NAMES = (
    "descriptors",
    "coefficients",
    "bands",
    "envelope",
    "cross",
    "quantiles",
    "peaks",
    "patterns",
    "levels",
    "length",
)
