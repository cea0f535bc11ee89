"""`marginfold predict`: apply a model to a file, one block of rows at a time."""

import sys
from argparse import Namespace
from contextlib import closing
from typing import Any

from marginfold.cli.answers import answers_for
from marginfold.cli.figures import file_lines
from marginfold.cli.output import table_output
from marginfold.cli.progress import progress
from marginfold.cli.terminal import say, tell
from marginfold.cli.withheld import Withheld
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.io.atomic import check_outputs
from marginfold.io.model_file import load_model
from marginfold.runtime.errors import InputError
from marginfold.tables.text import counted


def run(args: Namespace) -> None:
    """Write a row of predictions for each row of the data, and score them if it has labels."""
    check_outputs([args.output], [args.model, args.data])
    model = load_model(args.model)
    if not isinstance(model, AutoEstimator) and hasattr(model, "scan"):
        raise InputError(f"{args.model} finds events in recordings; apply it with marginfold scan.")
    if not isinstance(model, AutoEstimator) or not model.layout:
        raise InputError(
            f"{args.model} holds a model that was saved from Python, which does not say "
            "how to read a file; apply it with marginfold.load_model."
        )
    to_file = args.output is not None
    notes: list[str] = []
    tally: Any = None
    withheld = Withheld()
    with (
        table_output(args.output) as writer,
        progress("Predicting", shown=sys.stderr.isatty()),
        closing(answers_for(args, model, notes)) as answers,
    ):
        for block in answers:
            writer.write(block.table)
            tally = block.tally if tally is None else tally + block.tally
            withheld.add(block.withheld)
    for note in notes + withheld.notes():
        tell(note)
    written = [f"Wrote {counted(writer.n_rows, 'row')} to {args.output}."] if to_file else []
    for line in written + file_lines(tally):
        (say if to_file else tell)(line)
