"""`marginfold predict` on a folder of Parquet files: workers score the pieces, in order."""

from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from marginfold.cli.inputs import read_options
from marginfold.cli.predict import Answers, answer
from marginfold.distributed.blocks import Blocks
from marginfold.distributed.cluster import cluster
from marginfold.estimators.chain import Chain
from marginfold.io.new_data import layout_of, table_block
from marginfold.io.parquet_folder import Piece, Reader, open_folder
from marginfold.tables.inspection import Findings
from marginfold.tables.layout import TableLayout

# Results wait on the workers until they are written, so only a few pieces are started early.
_AHEAD_FOR_EACH_THREAD = 2


def folder_answers(args: Namespace, model: Chain, notes: list[str]) -> Iterator[Answers]:
    """Yield the answers for each block of rows. `notes` is complete after the last."""
    layout = layout_of(model, TableLayout, args.data)
    folder = open_folder(args.data, read_options(args), layout.spelling)
    tasks = Blocks(folder.pieces()).then(_answer_piece, (folder.reader, model)).delayed()
    findings = Findings()
    with cluster(args.scheduler) as client:
        futures = map(client.compute, tasks)
        started = deque(islice(futures, _AHEAD_FOR_EACH_THREAD * sum(client.nthreads().values())))
        while started:
            results = started.popleft().result()
            started.extend(islice(futures, 1))
            for answers, own in results:
                findings.add(own)
                yield answers
    notes += findings.conclude(model.preparation_, layout, args.data)


def _answer_piece(piece: Piece, _: int, shared: tuple[Reader, Chain]) -> list[Any]:
    reader, model = shared
    blocks = (table_block(table, model, reader.options) for table in reader.tables(piece))
    return [(answer(model, block), Findings.of(block, model.preparation_)) for block in blocks]
