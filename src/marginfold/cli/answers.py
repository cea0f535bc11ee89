"""Predict a file block by block, or a folder of Parquet files on Dask's workers."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from typing import Any, TypeAlias

from marginfold.cli.cluster import needs_cluster
from marginfold.cli.inputs import read_options
from marginfold.distributed.blocks import Blocks
from marginfold.distributed.cluster import cluster, in_order
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.new_rows import estimate_of_block
from marginfold.io.new_data import layout_of, read_new_data, table_block
from marginfold.io.parquet_folder import Piece, Reader, open_folder
from marginfold.io.predictions import prediction_table
from marginfold.tables.dataset import Dataset
from marginfold.tables.inspection import Findings
from marginfold.tables.layout import TableLayout
from marginfold.tuning.held_out import winners

# A block's table of predictions, and how they compare with its labels.
Answers: TypeAlias = tuple[Any, Estimate]


def answers_for(
    args: Namespace, model: AutoClassifier, notes: list[str]
) -> Generator[Answers, None, None]:
    """Yield the answers in the order of the rows. `notes` is complete after the last."""
    if needs_cluster(args.data, args.scheduler):
        yield from _folder_answers(args, model, notes)
    else:
        for block in read_new_data(args.data, read_options(args), model, notes):
            yield answer(model, block)


def answer(model: AutoClassifier, block: Dataset) -> Answers:
    """Predict one block of rows."""
    scores, classes = model.decision_function(block.X), model.classes_
    estimate = estimate_of_block(block, classes, winners(scores))
    return prediction_table(block.ids, classes, scores), estimate


def _folder_answers(args: Namespace, model: AutoClassifier, notes: list[str]) -> Iterator[Answers]:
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


def _answer_piece(piece: Piece, _: int, shared: tuple[Reader, AutoClassifier]) -> list[Any]:
    reader, model = shared
    blocks = (table_block(table, model, reader.options) for table in reader.tables(piece))
    return [(answer(model, block), Findings.of(block, model.preparation_)) for block in blocks]
