"""What `--scoring` means for a file's own labels."""

from argparse import Namespace

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tuning.metrics import OF_ONE_CLASS


def scoring_for(args: Namespace, y: Array) -> str | None:
    """Return a scorer's name. One that looks at a single class of two looks at the rarer."""
    # Tuning for plain accuracy would choose whatever undoes the balanced weights.
    name = args.scoring or ("balanced_accuracy" if args.class_weight else None)
    if name not in (*OF_ONE_CLASS, "roc_auc"):
        return name
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) > 2 and not args.select:
        raise InputError(
            f"--scoring {name} needs two classes, not {len(counts)}; try balanced_accuracy or "
            "f1_macro."
        )
    if len(counts) > 2 or name == "roc_auc":
        return name  # With --select, each class is the label 1 of its own classifier.
    return f"{name}_of_{'second' if counts[1] <= counts[0] else 'first'}"
