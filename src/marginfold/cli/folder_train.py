"""`marginfold train` on a folder of Parquet files, which may be larger than memory."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from marginfold.cli.folder_tasks import Classifying, Regressing
from marginfold.cli.inputs import read_options
from marginfold.cli.summary import Trained
from marginfold.cli.terminal import tell
from marginfold.distributed.cluster import cluster
from marginfold.distributed.folds import FEW_GROUPS, BlockFolds, scheme_for
from marginfold.estimators.familiarity import fit_familiarity
from marginfold.estimators.svm.on_blocks import fit_on_blocks
from marginfold.io.folder_data import EVERY, HELD_OUT, TRAINING, Examples, sample_of
from marginfold.io.parquet_folder import open_folder
from marginfold.models.attributes import with_model
from marginfold.models.composite import Steps
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import advance
from marginfold.svm.out_of_core.passes import MAX_FEATURES
from marginfold.tables.dataset import REGRESS, Dataset
from marginfold.tables.encoder import ColumnEncoder, Summary, summarise
from marginfold.tables.frames import kinds_of
from marginfold.tables.inspection import table_watch
from marginfold.tables.text import Spelling, counted, listing
from marginfold.tuning.structure import find_structure

_N_STAGES = 5


def train_on_folder(args: Namespace) -> Trained:
    """Prepare and tune on four fifths, test on the rest, and fit the chosen setting to all rows."""
    _refuse_unsuited(args)
    folder = open_folder(args.data, read_options(args), Spelling())
    with cluster(args.scheduler, args.jobs):
        data, reader, groups = sample_of(folder)
        task = (Regressing if data.task == REGRESS else Classifying)(args, data)
        seen, grouped = summarise(data.X, kinds_of(data.X)), groups is not None
        target, split = getattr(data.layout, "target", ""), _split(task.classes, groups)
        examples = Examples(reader, target, task.classes, seen.kinds, seen.ranges, split)
        pieces = folder.pieces(_encoder(seen, data).model_.n_outputs)
        advance(1 / _N_STAGES)

        (training, held_out), counts, sums = examples.totals(pieces)
        if not counts[1].any() or np.count_nonzero(counts[0]) < min(2, counts.shape[1]):
            raise InputError("There are too few rows or groups to hold out a fifth of them.")
        data.notes[:] = _notes(data.notes, folder.n_rows - int(counts.sum()))
        data.notes.extend(
            table_watch(seen.kinds, seen.ranges).training_notes((training + held_out).misfits)
        )
        for note in data.notes:
            tell(note)
        encoder, final = _encoder(training, data), _encoder(training + held_out, data)
        advance(1 / _N_STAGES)

        past, later = (examples.blocks(pieces, encoder, side) for side in (TRAINING, HELD_OUT))
        svm, estimate = task.tune(past, later.blocks, sums[0] / counts[0].sum())
        advance(2 / _N_STAGES)
        refit = fit_on_blocks(svm, examples.blocks(pieces, final, EVERY), svm.best_params_)
        advance(1 / _N_STAGES)

    rows = final.transform(data.X)
    known = fit_familiarity(rows, find_structure(rows, task.codes, groups), task.codes)
    mean = float(sums.sum() / counts.sum()) if data.task == REGRESS else None
    steps = Steps(None, final, task.final_step(svm, refit), target_mean=mean, familiarity=known)
    model = with_model(task.auto.set_params(columns=final.kinds_, layout=data.layout), steps)
    whole = "; groups kept whole" * grouped
    figures = {
        "n_samples": int(counts.sum()),
        "n_folds": 1,
        "folds": f"one held-out split of {counted(estimate.n_rows, 'row')}{whole}",
        "n_groups": None,
        "n_copies": 0,
        "grouped": grouped,
    }
    return Trained(data, model, estimate, figures)


def _split(classes: Array | None, groups: Array | None) -> BlockFolds:
    """Return folds, of which the first is held out. `groups` are those of the sampled rows."""
    few = None if groups is None or len(pd.unique(groups)) > FEW_GROUPS else np.unique(groups)
    # With the search's own seed, one of its folds would be empty.
    scheme = scheme_for("auto", groups is not None)._replace(seed=1)
    return BlockFolds(scheme, np.ones(1 if classes is None else len(classes)), few)


def _refuse_unsuited(args: Namespace) -> None:
    unsuited = {
        f"--method {args.method}": args.method != "svm",
        f"--kernel {args.kernel}": args.kernel not in ("auto", "linear"),
        "--select": args.select,
        "--text": args.text,
        "--report": args.report,
        "--features": args.features,
        "--channels": args.channels,
    }
    for option, given in unsuited.items():
        if given:
            raise InputError(
                f"{option} cannot run on a folder of Parquet files, which is never loaded whole; "
                "if the rows fit in memory, save them as one file."
            )


def _encoder(summary: Summary, data: Dataset) -> ColumnEncoder:
    layout: Any = data.layout
    encoder = ColumnEncoder(summary.kinds, layout.spelling).fit_summary(summary)
    if (width := encoder.model_.n_outputs) > MAX_FEATURES:
        widest = sorted(encoder.levels_, key=lambda name: -len(encoder.levels_[name]))[:3]
        raise InputError(
            f"The columns make {width:,} features, past the limit of {MAX_FEATURES:,} for a folder "
            f"of Parquet files; --drop some{f', such as {listing(widest)}' if widest else ''}."
        )
    return encoder


def _notes(of_sample: list[str], n_unlabelled: int) -> list[str]:
    """Put the true count of unlabelled rows in place of the sample's."""
    notes = [note for note in of_sample if not note.endswith(" with no label.")]
    return notes + [f"Left out {counted(n_unlabelled, 'row')} with no label."] * (n_unlabelled > 0)
