"""`marginfold train --events`: learn from marked recordings to find events in others."""

import json
import time
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from marginfold.cli.event_figures import events_lines, events_record, unsearched_notes
from marginfold.cli.inputs import read_options
from marginfold.cli.progress import progress
from marginfold.cli.scanning import Scanner
from marginfold.cli.terminal import noting_warnings, say, tell
from marginfold.estimators.events.detector import EventDetector
from marginfold.estimators.events.reading import Marked
from marginfold.evaluation.events import EventEstimate, cross_scan, judge_scans
from marginfold.events.axis import SAMPLES
from marginfold.events.envelope import Sketch
from marginfold.events.marks import marks_by_recording, owners_of
from marginfold.events.parts import n_marks_in
from marginfold.io.marks import read_marks
from marginfold.io.model_file import save_model
from marginfold.io.options import ReadOptions
from marginfold.io.recordings import read_recordings, recording_files
from marginfold.models.attributes import with_model
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import portion
from marginfold.tables.text import counted, listing

_LENGTHS = ("window", "gap", "tolerance")
_OVERLAP = "if an event overlaps half of it"
# The estimate costs about four fits.
_SHARE_OF_FIT = 0.2


@dataclass
class _Training:
    """What is known so far. `test_files` and `test_marks` are those of --test."""

    detector: EventDetector
    marked: Marked
    notes: list[str]
    test_files: dict[str, Path] = field(default_factory=dict)
    test_marks: Any = None
    estimate: EventEstimate | None = None
    test: EventEstimate | None = None


def train_on_events(args: Namespace) -> None:
    """Fit a detector, save it, and say how it does on recordings that it has not seen."""
    start = time.perf_counter()
    with noting_warnings() as warned, progress("Training"):
        run = _read(args)
        for note in run.notes:
            tell(note)
        with portion(_SHARE_OF_FIT):
            run.detector = with_model(run.detector, run.detector.model_of(run.marked))
        try:
            with portion(1 - _SHARE_OF_FIT):
                run.estimate = cross_scan(run.detector, run.marked)
        except InputError as error:
            _note(run, f"There is no estimate for new recordings: {error}")
    save_model(run.detector, args.output)
    run.notes += warned
    try:
        if args.test is not None:
            run.test = _test(run, args)
    except (InputError, OSError):
        _present(run, args, time.perf_counter() - start)  # The rest is not lost.
        raise
    _present(run, args, time.perf_counter() - start)


def _read(args: Namespace) -> _Training:
    options, notes = replace(read_options(args), window=None), list[str]()
    marks_files = list(filter(None, [args.events, args.test_events]))
    files = recording_files(args.data, marks_files, notes)
    recordings, order, drop, layout = read_recordings(files, options, notes)
    marks = read_marks(args.events, options, layout)
    test_marks = args.test_events and read_marks(args.test_events, options, layout)
    test_files = recording_files(args.test, marks_files, notes) if args.test else {}
    if test_files and test_marks is None:
        marks, test_marks = _divided(marks, list(files), list(test_files))
    if test_files:
        marks_by_recording(test_marks, list(test_files), [])  # A fault shows before the long work.

    settings = {"threshold": args.threshold, "order": order, "drop": drop or None}
    detector = EventDetector(rate=args.rate, layout=layout, n_jobs=args.jobs, **settings)
    marked = detector.read(recordings, marks)
    given = {name: text for name in _LENGTHS if (text := getattr(args, name)) is not None}
    axis = marked.sensor.axis
    detector.set_params(**{name: axis.read_length(text, name) for name, text in given.items()})
    return _Training(detector, marked, notes + marked.notes, test_files, test_marks)


def _divided(marks: pd.DataFrame, trained: list[str], tested: list[str]) -> list[pd.DataFrame]:
    """Return the marks of the training recordings, and those of the recordings to test on."""
    if both := set(trained) & set(tested):
        raise InputError(
            f"--test has recordings named like those of training ({listing(sorted(both), 3)}); "
            "if they are others, give their marks with --test-events."
        )
    owners = owners_of(marks.get("recording", []), trained + tested)
    if not (are_tested := owners >= len(trained)).any():
        raise InputError(f"--events has no marks for {listing(tested, 3)}; give --test-events.")
    return [marks[~are_tested], marks[are_tested]]


def _note(run: _Training, note: str) -> None:
    run.notes.append(note)
    tell(note)


def _test(run: _Training, args: Namespace) -> EventEstimate:
    """Search the separate recordings as `scan` does. What was said of like files' form holds."""
    is_like = args.test.suffixes == args.data.suffixes
    options = replace(read_options(args), missing=()) if is_like else ReadOptions()
    scanner = Scanner(run.detector, options)
    with progress("Testing"):
        scanner.run(run.test_files)
    estimate = judge_scans(run.detector, scanner.scans, run.test_marks, scanner.notes)
    for note in scanner.notes + unsearched_notes(scanner.scans):
        _note(run, note)
    return estimate


def _present(run: _Training, args: Namespace, seconds: float) -> None:
    record = _record(run, args, seconds)
    lines = _lines(run, args, record)
    say(*([json.dumps(record)] if args.json else lines))
    if args.report is not None:
        from marginfold.report.events import EventsPage  # matplotlib is slow to load.

        sketches = {part.name: Sketch.of(part.samples) for part in run.marked.parts}
        page = EventsPage(args.data.resolve().name, run.detector, sketches, run.notes, lines)
        page.write_training(
            args.report, run.estimate, {args.test.name: run.test} if run.test else {}
        )


def _record(run: _Training, args: Namespace, seconds: float) -> dict[str, Any]:
    detector, parts = run.detector, run.marked.parts
    record = {
        "task": "events",
        "n_recordings": len(parts),
        "n_samples": sum(len(part.samples.places) for part in parts),
        "n_marks": n_marks_in(parts),
        "classes": detector.classes_.tolist(),
        "channels": detector.channels_,
        **(events_record(run.estimate) | {"folds": run.estimate.folds} if run.estimate else {}),
        **detector.model_.lengths,
        "unit": detector.model_.sensor.axis.unit,
        "threshold": detector.threshold_,
        "notes": run.notes,
        "model": str(args.output),
        "seconds": round(seconds, 3),
    }
    if run.test is not None:
        record["test"] = {"file": str(args.test), **events_record(run.test)}
    return record


def _lines(run: _Training, args: Namespace, record: dict[str, Any]) -> list[str]:
    axis, n_classes = run.marked.sensor.axis, len(record["classes"])
    window, gap, tolerance = (axis.length(record[name] / abs(axis.step)) for name in _LENGTHS)
    positions = f"positions from {axis.column!r}" if axis.column else f"positions in {axis.unit}"
    return [
        f"{counted(record['n_recordings'], 'recording')}, {record['n_samples']:,} samples, "
        f"{counted(len(record['channels']), 'channel')}, {counted(record['n_marks'], 'mark')}"
        + f" of {n_classes} classes"
        * (n_classes > 1),
        f"  {positions}" + f", {axis.pace}" * (axis.spacing[0] != SAMPLES),
        f"A window of {window} and a threshold of {record['threshold']:.3g}"
        + f"; events within {gap} are one" * bool(record["gap"]),
        f"  a mark counts as found {f'within {tolerance}' if record['tolerance'] else _OVERLAP}",
        *(events_lines("new data", run.estimate) if run.estimate else []),
        *(events_lines(str(args.test), run.test) if run.test else []),
        f"Saved {args.output} after {record['seconds']:.1f} s.",
    ]
