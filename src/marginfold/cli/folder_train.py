"""`marginfold train` on a folder of Parquet files, which may be larger than memory."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marginfold.cli.inputs import read_options
from marginfold.cli.scoring import scoring_for
from marginfold.cli.summary import Trained
from marginfold.cli.terminal import tell
from marginfold.distributed.cluster import cluster
from marginfold.distributed.folds import FEW_GROUPS, BlockFolds, scheme_for
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.familiarity import fit_familiarity
from marginfold.estimators.svm.cv import SVMClassifierCV
from marginfold.estimators.svm.on_blocks import fit_on_blocks, tune_on_blocks
from marginfold.evaluation.split_estimate import estimate_on
from marginfold.io.folder_data import EVERY, HELD_OUT, TRAINING, Examples, sample_of
from marginfold.io.parquet_folder import open_folder
from marginfold.models.attributes import with_model
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.composite import Steps
from marginfold.models.link import Link
from marginfold.models.threshold import check_aim
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import advance
from marginfold.svm.out_of_core.passes import MAX_FEATURES
from marginfold.tables.dataset import Dataset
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
        layout: Any = data.layout
        grouped, classes = groups is not None, np.unique(data.y)
        check_aim(args.precision, args.recall, len(classes))
        svm = SVMClassifierCV(
            class_weight=args.class_weight,
            scoring=scoring_for(args, data.y) or "neg_log_loss",
            probability=True,
            n_jobs=args.jobs,
        )
        if args.taus:
            svm.set_params(taus=args.taus)
        seen = summarise(data.X, kinds_of(data.X))
        few = None if groups is None or len(pd.unique(groups)) > FEW_GROUPS else np.unique(groups)
        # With the search's own seed, one of its folds would be empty.
        split = BlockFolds(scheme_for("auto", grouped)._replace(seed=1), np.ones(len(classes)), few)
        examples = Examples(reader, layout.target, classes, seen.kinds, seen.ranges, split)
        pieces = folder.pieces(_encoder(seen, data).model_.n_outputs)
        advance(1 / _N_STAGES)

        (training, held_out), counts = examples.totals(pieces)
        if not counts[1].any() or np.count_nonzero(counts[0]) < 2:
            raise InputError("There are too few rows or groups to hold out a fifth of them.")
        data.notes[:] = _notes(data.notes, folder.n_rows - int(counts.sum()))
        data.notes.extend(
            table_watch(seen.kinds, seen.ranges).training_notes((training + held_out).misfits)
        )
        for note in data.notes:
            tell(note)
        encoder, final = _encoder(training, data), _encoder(training + held_out, data)
        advance(1 / _N_STAGES)

        blocks = examples.blocks(pieces, encoder, TRAINING)
        tuned = tune_on_blocks(svm, blocks).aimed(args.precision, args.recall)
        svm = with_model(svm, tuned)
        advance(1 / _N_STAGES)
        estimate = estimate_on(examples.blocks(pieces, encoder, HELD_OUT).blocks, svm, classes)
        advance(1 / _N_STAGES)
        blocks = examples.blocks(pieces, final, EVERY)
        refit = fit_on_blocks(svm, blocks, svm.best_params_)
        advance(1 / _N_STAGES)

    svm = with_model(svm, _refitted(tuned, refit, classes))
    options = {"scoring": svm.scoring, "class_weight": args.class_weight, "taus": args.taus}
    options |= {"precision": args.precision, "recall": args.recall}
    unfitted = AutoClassifier("linear", columns=final.kinds_, layout=layout, **options)
    rows, codes = final.transform(data.X), classes.searchsorted(data.y)
    known = fit_familiarity(rows, find_structure(rows, codes, groups), codes)
    model = with_model(unfitted, Steps(None, final, svm, familiarity=known))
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


def _refitted(tuned: ClassifierModel, refit: ClassifierModel, classes: Array) -> ClassifierModel:
    """Keep the search, link and threshold. A class that tuning lacked has no bias of its own."""
    assert tuned.link is not None
    own: Any = {"columns": refit.columns, "decider": refit.decider, "training": refit.training}
    if len(tuned.classes.labels) < len(classes):
        own |= {"link": Link(tuned.link.scale, np.zeros(len(classes))), "tradeoff": None}
    return replace(tuned, classes=Classes(classes), **own)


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
