"""From the options that the commands share to a data set and an estimator's parameters."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

import marginfold
from marginfold.cli.terminal import tell
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY, Dataset
from marginfold.tables.frames import kinds_of
from marginfold.tables.inspection import stray_notes
from marginfold.tables.kinds import TEXT
from marginfold.tables.layout import TableLayout, WindowsLayout
from marginfold.tables.text import listing


def read_options(args: Namespace) -> ReadOptions:
    """Collect what the user said about the data file."""
    return ReadOptions(
        **{f.name: getattr(args, f.name) for f in fields(ReadOptions) if f.name in args}
    )


def load_data(args: Namespace) -> Dataset:
    """Read the labelled data, and tell the user what was left out or assumed."""
    data = read_training_data(args.data, read_options(args))
    if data.texts:
        data.notes.append(f"Took {listing(data.texts)} as free text, whose words are features.")
    data.notes.extend(stray_notes(data) if data.task != NOVELTY else [])
    for note in data.notes:
        tell(note)
    return data


def data_parameters(data: Dataset, args: Namespace) -> dict[str, Any]:
    """Return the parameters that tell an Auto estimator what the reader has found."""
    parameters: dict[str, Any] = {"layout": data.layout}
    if isinstance(data.layout, WindowsLayout):
        parameters["rate"] = data.layout.rate
    if data.has_windows:
        parameters["features"] = marginfold.SignalFeatures(
            families=args.features and [name.strip() for name in args.features.split(",")],
            channels=args.channels or "real",
            channel_names=data.channels,
        )
    elif args.features or args.channels:
        raise InputError(
            f"--features and --channels apply to sensor windows, which {data.name} does not hold; "
            "for a table with a row for each sample, give --window."
        )
    elif isinstance(data.layout, TableLayout):
        parameters["columns"] = kinds_of(data.X) | dict.fromkeys(data.texts, TEXT)
    return parameters
