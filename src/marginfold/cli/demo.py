"""`marginfold demo`: the study of Lauer et al. (2004), on simulated rail signatures."""

import time
from argparse import Namespace

from marginfold.cli.compare import present
from marginfold.cli.progress import progress
from marginfold.cli.terminal import say
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.signals import FourierDescriptors
from marginfold.evaluation.comparison.study import compare
from marginfold.features.simulator import CHANNEL_NAMES, simulate_rail_defects
from marginfold.io.atomic import check_outputs
from marginfold.tables.dataset import Dataset

_NOTES = (
    "The data are simulated: eddy-current signatures of four rail defects, on 4 complex channels.",
    "The study follows Lauer et al. (2004): Fourier descriptors, then selection for each class.",
    "The figures are not the paper's, whose measurements are not public.",
)


def run(args: Namespace) -> None:
    """Compare the methods on the descriptors of the simulated windows."""
    start = time.perf_counter()
    check_outputs([args.report], [])
    X, y = simulate_rail_defects()
    channels = list(CHANNEL_NAMES)
    data = Dataset(X, y, name="Simulated rail defects", channels=channels, notes=list(_NOTES))
    if not args.json:
        say(*_NOTES, "")
    model = AutoClassifier(features=FourierDescriptors(channels="complex", channel_names=channels))
    with progress("Comparing"):
        comparison = compare(model, data, select=True)
    present(data, comparison, args, time.perf_counter() - start)
