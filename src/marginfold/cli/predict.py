"""`marginfold predict`: apply a model to a file, one block of rows at a time."""

import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import closing, nullcontext
from typing import Any, TypeAlias

from marginfold.cli.cluster import needs_cluster
from marginfold.cli.inputs import read_options
from marginfold.cli.progress import progress
from marginfold.cli.terminal import say, tell
from marginfold.estimators.chain import Chain, winners
from marginfold.evaluation.tally import Tally
from marginfold.io.atomic import atomic_write, check_outputs
from marginfold.io.model_file import load_model
from marginfold.io.new_data import read_new_data
from marginfold.io.predictions import PredictionWriter, prediction_table
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import counted

# A block's table of predictions, and how they compare with its labels.
Answers: TypeAlias = tuple[Any, Tally]


def run(args: Namespace) -> None:
    """Write a row of predictions for each row of the data, and score them if it has labels."""
    check_outputs([args.output], [args.model, args.data])
    model = load_model(args.model)
    if not isinstance(model, Chain) or not model.layout:
        raise InputError(
            f"{args.model} holds a {type(model).__name__} saved from Python, which does not say "
            "how to read a file; apply it with marginfold.load_model."
        )
    to_file = args.output is not None
    notes: list[str] = []
    tally = Tally.empty(len(model.classes_))
    with (
        atomic_write(args.output) if to_file else nullcontext(sys.stdout.buffer) as file,
        progress("Predicting", bar=to_file or not sys.stdout.isatty()),
    ):
        writer = PredictionWriter(file, for_spreadsheets=to_file)
        with closing(_answers(args, model, notes)) as answers:
            for table, own in answers:
                writer.write(table)
                tally += own
        file.flush()
    for note in notes:
        tell(note)
    written = [f"Wrote {counted(writer.n_rows, 'row')} to {args.output}."] if to_file else []
    for line in written + score_lines(tally):
        (say if to_file else tell)(line)


def _answers(args: Namespace, model: Chain, notes: list[str]) -> Generator[Answers, None, None]:
    if needs_cluster(args.data, args.scheduler):
        from marginfold.cli.folder_predict import folder_answers  # Dask is optional.

        yield from folder_answers(args, model, notes)
    else:
        for block in read_new_data(args.data, read_options(args), model, notes):
            yield answer(model, block)


def answer(model: Chain, block: Dataset) -> Answers:
    """Predict one block of rows."""
    scores, classes = model.decision_function(block.X), model.classes_
    labelled = block.y is not None
    tally = Tally.of(block.y, winners(scores), classes) if labelled else Tally.empty(len(classes))
    return prediction_table(block.ids, classes, scores), tally


def score_lines(tally: Tally) -> list[str]:
    """Say how the predictions compare with the labels that the file had."""
    lines = []
    if tally.rows.any():
        lines.append(
            f"Accuracy on {counted(tally.n_labelled, 'labelled row')}: {tally.accuracy:.1%} "
            f"(balanced: {tally.balanced_accuracy:.1%})"
        )
    if tally.n_unknown:
        unknown = counted(tally.n_unknown, "row")
        effect = "they count as wrong" if tally.rows.any() else "there is no score"
        lines.append(f"The labels of {unknown} are not among the model's classes, so {effect}.")
    return lines
