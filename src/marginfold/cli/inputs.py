"""From the options that the commands share to a data set and a chain."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

import marginfold
from marginfold.cli.terminal import tell
from marginfold.estimators.chain import Chain
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.frames import kinds_of
from marginfold.tables.inspection import stray_notes
from marginfold.tables.layout import TableLayout
from marginfold.tables.scaler import Scaler


def read_options(args: Namespace) -> ReadOptions:
    """Collect what the user said about the data file."""
    return ReadOptions(
        **{f.name: getattr(args, f.name) for f in fields(ReadOptions) if f.name in args}
    )


def load_data(args: Namespace) -> Dataset:
    """Read the labelled data, and tell the user what was left out or assumed."""
    data = read_training_data(args.data, read_options(args))
    data.notes.extend(stray_notes(data))
    for note in data.notes:
        tell(note)
    return data


def make_chain(data: Dataset, classifier: Any, args: Namespace) -> Chain:
    """Put before a classifier the steps that this kind of data needs."""
    if data.has_windows:
        features = marginfold.SignalFeatures(
            families=args.features and [name.strip() for name in args.features.split(",")],
            channels=args.channels or "real",
            channel_names=data.channels,
        )
        return Chain(Scaler(), classifier, features, data.layout)
    if args.features or args.channels:
        raise InputError(
            f"--features and --channels apply to sensor windows, which {data.name} does not hold; "
            "for a table with a row for each sample, give --window."
        )
    if isinstance(data.layout, TableLayout):
        encoder = ColumnEncoder(kinds_of(data.X), data.layout.spelling)
        return Chain(encoder, classifier, layout=data.layout)
    return Chain(Scaler(), classifier, layout=data.layout)
