"""NoveltyDetector beside IsolationForest and scikit-learn's OneClassSVM, trained on normal rows.

Usage: python benchmarks/novelty.py DATA [STUDY ...] [--only NAME ...]
"""

import numpy as np
import pandas as pd
from harness import header, row, run_studies
from sklearn.datasets import load_svmlight_file
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.svm import OneClassSVM

from marginfold import NoveltyDetector

N_SPLITS, MOST_ROWS = 3, 2000


def unscaled(path):
    if ".csv" not in path.suffixes:
        X, y = load_svmlight_file(path)
        return X.toarray(), y
    frame = pd.read_csv(path)
    return frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()


def one_split(X, is_other, seed):
    """Return the three AUCs, and our false alarms in percent."""
    rng = np.random.default_rng(seed)
    normal, others = (rng.permutation(np.flatnonzero(rows)) for rows in (~is_other, is_other))
    n_train = min(MOST_ROWS, int(0.6 * len(normal)))
    train, test = normal[:n_train], np.r_[normal[n_train:][:MOST_ROWS], others[:MOST_ROWS]]
    peers = IsolationForest(random_state=seed), make_pipeline(RobustScaler(), OneClassSVM())
    scores = [one.fit(X[train]).decision_function(X[test]) for one in (NoveltyDetector(), *peers)]
    alarms = 100 * np.mean(scores[0][~is_other[test]] < 0)
    return [*(roc_auc_score(is_other[test], -own) for own in scores), alarms]


def table(folder, only):
    header("Set", "Ours", "`IsolationForest()`", "`OneClassSVM()`", "Our false alarms, %")
    found = []
    for path in sorted(folder.iterdir()):
        name = path.name.split(".")[0]
        if ".t" not in path.suffixes and (not only or name in only):
            X, y = unscaled(path)
            is_other = y != pd.Series(y).value_counts().index[0]
            found.append(np.mean([one_split(X, is_other, k) for k in range(N_SPLITS)], axis=0))
            row(name, *found[-1])
    row("Mean", *np.mean(found, axis=0))


def outliers(args):
    """AUC on sets with marked outliers."""
    table(args.data / "outliers", args.only)


def other_classes(args):
    """AUC where the largest class of a table is normal, and the others are new."""
    table(args.data / "tabular", args.only)


if __name__ == "__main__":
    run_studies(__doc__, outliers, other_classes, n_threads=None)
