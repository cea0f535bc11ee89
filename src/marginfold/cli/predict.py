"""`marginfold predict`: apply a model to a file, one block of rows at a time."""

import sys
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import Any, TypeAlias

from marginfold.cli.cluster import needs_cluster
from marginfold.cli.figures import file_lines
from marginfold.cli.inputs import read_options
from marginfold.cli.progress import progress
from marginfold.cli.terminal import say, tell
from marginfold.estimators.chain import Chain, winners
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.new_rows import estimate_of_block
from marginfold.io.atomic import atomic_write, check_outputs
from marginfold.io.model_file import load_model
from marginfold.io.new_data import read_new_data
from marginfold.io.predictions import PredictionWriter, prediction_table
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import counted

_BYTES_IN_MEMORY = 1 << 24
# A block's table of predictions, and how they compare with its labels.
Answers: TypeAlias = tuple[Any, Estimate]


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
    estimate = Estimate.empty(model.classes_)
    with (
        atomic_write(args.output) if to_file else _held_output() as file,
        progress("Predicting", shown=sys.stderr.isatty()),
    ):
        writer = PredictionWriter(file, to_file, not to_file and sys.stdout.isatty())
        with closing(answers_for(args, model, notes)) as answers:
            for table, own in answers:
                writer.write(table)
                estimate += own
    for note in notes:
        tell(note)
    written = [f"Wrote {counted(writer.n_rows, 'row')} to {args.output}."] if to_file else []
    for line in written + file_lines(estimate):
        (say if to_file else tell)(line)


@contextmanager
def _held_output() -> Iterator[Any]:
    """Keep standard output back, since the last rows can show that none should be answered."""
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as held:
        yield held
        held.seek(0)
        copyfileobj(held, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def answers_for(args: Namespace, model: Chain, notes: list[str]) -> Generator[Answers, None, None]:
    """Predict the data block by block. `notes` is complete after the last."""
    if needs_cluster(args.data, args.scheduler):
        from marginfold.cli.folder_predict import folder_answers  # Dask is optional.

        yield from folder_answers(args, model, notes)
    else:
        for block in read_new_data(args.data, read_options(args), model, notes):
            yield answer(model, block)


def answer(model: Chain, block: Dataset) -> Answers:
    """Predict one block of rows."""
    scores, classes = model.decision_function(block.X), model.classes_
    estimate = estimate_of_block(block, classes, winners(scores))
    return prediction_table(block.ids, classes, scores), estimate
