"""What `--scoring` means for a file's own labels."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn import metrics

from marginfold.runtime.arrays import Array


def scoring_for(args: Namespace, y: Array) -> Any:
    """Return a scorer. One that looks at a single class of two looks at the rarer.

    With `--select`, the classifiers are tuned on the labels 0 and 1.
    """
    # Tuning for plain accuracy would choose whatever undoes the balanced weights.
    name = args.scoring or ("balanced_accuracy" if args.class_weight else None)
    per_class = args.select
    classes, counts = np.unique(y, return_counts=True)
    if name not in ("f1", "precision", "recall", "average_precision", "roc_auc"):
        return name
    if len(classes) > 2 and not per_class:
        raise ValueError(
            f"--scoring {name} needs two classes, not {len(classes)}; try balanced_accuracy or "
            "f1_macro."
        )
    rarer = int(counts[1] <= counts[0])
    positive = rarer if per_class else classes[rarer].item()
    if len(classes) > 2 or name == "roc_auc" or positive == rarer == 1:
        return name
    ranks = name == "average_precision"
    options = {"response_method": "decision_function"} if ranks else {"zero_division": 0}
    return metrics.make_scorer(getattr(metrics, f"{name}_score"), pos_label=positive, **options)
