"""Predict a file block by block, or a folder of Parquet files on Dask's workers."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_outlier_detector, is_regressor

from marginfold.cli.cluster import needs_cluster
from marginfold.cli.figures import Tally
from marginfold.cli.inputs import read_options
from marginfold.cli.withheld import Withheld, reasons_to_withhold
from marginfold.distributed.blocks import Blocks
from marginfold.distributed.cluster import cluster, in_order
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.estimators.auto.doubts import Assessment
from marginfold.evaluation.alarms import VERDICTS
from marginfold.evaluation.errors import answers_on
from marginfold.evaluation.new_rows import alarms_of_block, errors_of_block, estimate_of_block
from marginfold.io.new_data import layout_of, read_new_data, table_block
from marginfold.io.parquet_folder import Piece, Reader, open_folder
from marginfold.io.predictions import (
    class_columns,
    prediction_table,
    reason_columns,
    without_answers,
)
from marginfold.io.targets import column_of
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_number
from marginfold.tables.dataset import Dataset
from marginfold.tables.inspection import Findings
from marginfold.tables.layout import TableLayout, WindowsLayout
from marginfold.tables.numbers import as_numbers
from marginfold.tuning.held_out import winners

# More would not be read, and each is two columns of the output.
_MOST_REASONS = 1000


class Answers(NamedTuple):
    """A block's table of predictions, how they compare with its labels, and those left out."""

    table: Any
    tally: Tally
    withheld: Withheld


class Wishes(NamedTuple):
    """The values of --explain and --unknown."""

    explain: int | None
    unknown: float | None


class _Results(NamedTuple):
    columns: dict[str, Any]
    tally: Tally
    found: Assessment


def answers_for(
    args: Namespace, model: AutoEstimator, notes: list[str]
) -> Generator[Answers, None, None]:
    """Yield the answers in the order of the rows. `notes` is complete after the last."""
    wishes = _wishes(args, model)
    if needs_cluster(args.data, args.scheduler, isinstance(model.layout, WindowsLayout)):
        yield from _folder_answers(args, model, wishes, notes)
    else:
        for block in read_new_data(args.data, read_options(args), model, notes):
            yield answer(model, block, wishes)


def _wishes(args: Namespace, model: AutoEstimator) -> Wishes:
    if args.explain is not None:
        check_number("--explain", args.explain, 1, _MOST_REASONS, "[]")
    if args.unknown:
        check_number("--unknown", args.unknown, 0, 1, "[)")
        if is_outlier_detector(model):
            raise InputError("--unknown does not apply: this model calls such rows unusual.")
        if model.model_.familiarity is None:
            raise InputError(
                f"--unknown needs a familiarity, which {args.model} is too old to have."
            )
    return Wishes(args.explain, 0 if is_outlier_detector(model) else args.unknown)


def answer(model: AutoEstimator, block: Dataset, wishes: Wishes) -> Answers:
    """Predict one block of rows. The tally counts withheld answers as if they had been given."""
    method = (
        _numbers if is_regressor(model) else _verdicts if is_outlier_detector(model) else _classes
    )
    columns, tally, found = method(model, block)
    reasons = reasons_to_withhold(found, wishes.unknown)
    columns = without_answers(columns, reasons != "")
    if found.familiarity is not None:
        columns["familiarity"] = found.familiarity
    if wishes.explain:
        explained = model.explain(block.X, wishes.explain)
        columns |= reason_columns(explained, wishes.explain, reasons == "")
    return Answers(prediction_table(block.ids, columns), tally, Withheld.of(block, reasons))


def _classes(model: Any, block: Dataset) -> _Results:
    found, classes, final = model.assess(block.X), model.classes_, model.classifier_.model_
    probabilities = None if final.link is None else final.probabilities(found.answers)
    tally = estimate_of_block(block, classes, winners(found.answers), probabilities)
    return _Results(class_columns(classes, found.answers, probabilities), tally, found)


def _numbers(model: Any, block: Dataset) -> _Results:
    found = model.assess(block.X, partial(answers_on, model.regressor_, model.target_mean_))
    answers = found.answers
    truth = np.full(len(answers), np.nan) if block.y is None else as_numbers(column_of(block.y))
    columns = {name: answers[:, j] for j, name in enumerate(("prediction", "low", "high"))}
    return _Results(columns, errors_of_block(block, truth, answers), found)


def _verdicts(model: Any, block: Dataset) -> _Results:
    found = model.assess(block.X)
    tally = alarms_of_block(block, model.normal, -found.answers)
    return _Results(class_columns(VERDICTS, -found.answers), tally, found)


def _folder_answers(
    args: Namespace, model: AutoEstimator, wishes: Wishes, notes: list[str]
) -> Iterator[Answers]:
    layout = layout_of(model, TableLayout, args.data)
    folder = open_folder(args.data, read_options(args), layout.spelling)
    pieces = Blocks(folder.pieces()).then(_answer_piece, (folder.reader, model, wishes))
    findings = Findings()
    with cluster(args.scheduler) as client:
        for results in in_order(pieces, client):
            for answers, own in results:
                findings.add(own)
                yield answers
    notes += findings.conclude(model.preparation_, layout, args.data)


def _answer_piece(piece: Piece, _: int, shared: tuple[Reader, AutoEstimator, Wishes]) -> list[Any]:
    reader, model, wishes = shared
    blocks = (table_block(table, model, reader.options) for table in reader.tables(piece))
    return [
        (answer(model, block, wishes), Findings.of(block, model.preparation_)) for block in blocks
    ]
