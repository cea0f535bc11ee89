"""Predict a file block by block, or a folder of Parquet files on Dask's workers."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_outlier_detector, is_regressor

from marginfold.cli.cluster import needs_cluster
from marginfold.cli.figures import Tally
from marginfold.cli.inputs import read_options
from marginfold.distributed.blocks import Blocks
from marginfold.distributed.cluster import cluster, in_order
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.evaluation.alarms import VERDICTS
from marginfold.evaluation.errors import answers_of
from marginfold.evaluation.new_rows import alarms_of_block, errors_of_block, estimate_of_block
from marginfold.io.new_data import layout_of, read_new_data, table_block
from marginfold.io.parquet_folder import Piece, Reader, open_folder
from marginfold.io.predictions import class_columns, prediction_table
from marginfold.io.targets import column_of
from marginfold.tables.dataset import Dataset
from marginfold.tables.inspection import Findings
from marginfold.tables.layout import TableLayout
from marginfold.tables.numbers import as_numbers
from marginfold.tuning.held_out import winners

# A block's table of predictions, and how they compare with its labels.
Answers: TypeAlias = tuple[Any, Tally]


def answers_for(
    args: Namespace, model: AutoEstimator, notes: list[str]
) -> Generator[Answers, None, None]:
    """Yield the answers in the order of the rows. `notes` is complete after the last."""
    if needs_cluster(args.data, args.scheduler):
        yield from _folder_answers(args, model, notes)
    else:
        for block in read_new_data(args.data, read_options(args), model, notes):
            yield answer(model, block)


def answer(model: AutoEstimator, block: Dataset) -> Answers:
    """Predict one block of rows."""
    method = (
        _numbers if is_regressor(model) else _verdicts if is_outlier_detector(model) else _classes
    )
    results, tally = method(model, block)
    return prediction_table(block.ids, results), tally


def _classes(model: Any, block: Dataset) -> tuple[dict[str, Any], Tally]:
    scores, classes = model.decision_function(block.X), model.classes_
    return class_columns(classes, scores), estimate_of_block(block, classes, winners(scores))


def _numbers(model: Any, block: Dataset) -> tuple[dict[str, Any], Tally]:
    answers = answers_of(model, block.X)
    truth = np.full(len(answers), np.nan) if block.y is None else as_numbers(column_of(block.y))
    results = {name: answers[:, j] for j, name in enumerate(("prediction", "low", "high"))}
    return results, errors_of_block(block, truth, answers)


def _verdicts(model: Any, block: Dataset) -> tuple[dict[str, Any], Tally]:
    scores = -model.decision_function(block.X)
    return class_columns(VERDICTS, scores), alarms_of_block(block, model.normal, scores)


def _folder_answers(args: Namespace, model: AutoEstimator, notes: list[str]) -> Iterator[Answers]:
    layout = layout_of(model, TableLayout, args.data)
    folder = open_folder(args.data, read_options(args), layout.spelling)
    pieces = Blocks(folder.pieces()).then(_answer_piece, (folder.reader, model))
    findings = Findings()
    with cluster(args.scheduler) as client:
        for results in in_order(pieces, client):
            for answers, own in results:
                findings.add(own)
                yield answers
    notes += findings.conclude(model.preparation_, layout, args.data)


def _answer_piece(piece: Piece, _: int, shared: tuple[Reader, AutoEstimator]) -> list[Any]:
    reader, model = shared
    blocks = (table_block(table, model, reader.options) for table in reader.tables(piece))
    return [(answer(model, block), Findings.of(block, model.preparation_)) for block in blocks]
