"""`marginfold scan`: find events in recordings of any length."""

import json
from argparse import Namespace
from typing import Any

from marginfold.cli.event_figures import (
    count_lines,
    events_lines,
    events_record,
    unsearched_notes,
    unsearched_record,
)
from marginfold.cli.inputs import read_options
from marginfold.cli.output import table_output
from marginfold.cli.progress import progress
from marginfold.cli.scanning import Scanner
from marginfold.cli.terminal import say, tell
from marginfold.estimators.events.detector import EventDetector
from marginfold.evaluation.events import EventEstimate, judge_scans
from marginfold.events.marks import marks_by_recording
from marginfold.io.atomic import check_outputs
from marginfold.io.marks import event_table, read_marks
from marginfold.io.model_file import load_model
from marginfold.io.recordings import layout_of, recording_files
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_n_jobs


def run(args: Namespace) -> None:
    """Write a row for each event, say what was not searched, and score any marks."""
    marked = [args.events] if args.events else []
    check_outputs([args.output, args.report], [args.model, args.data, *marked])
    if args.json and args.output is None:
        raise InputError("--json needs -o, since both it and the events go to standard output.")
    detector, options = _load_detector(args), read_options(args)
    scanner = Scanner(detector, options, bool(args.events or args.report), bool(args.report))
    marks = read_marks(args.events, options, layout_of(detector)) if args.events else None
    files = recording_files(args.data, marked, scanner.notes)
    if marks is not None:
        marks_by_recording(marks, list(files), [])  # A misspelt name shows before the long work.

    with table_output(args.output) as writer, progress("Scanning"):
        scanner.run(files, lambda part: writer.write(event_table(part.found())))
        if not any(scan.n_searched for scan in scanner.scans):
            _report(args, scanner, None, ["Nothing could be searched."])
            raise InputError(f"Nothing could be searched. {unsearched_notes(scanner.scans)[0]}")
        if not writer.n_rows:
            writer.write(event_table(scanner.scans[0].found()))
    estimate = None
    try:
        if marks is not None:
            estimate = judge_scans(detector, scanner.scans, marks, scanner.notes)
    finally:  # A faulty mark does not lose the rest.
        _present(args, scanner, estimate)


def _load_detector(args: Namespace) -> EventDetector:
    detector = load_model(args.model)
    if not isinstance(detector, EventDetector):
        raise InputError(
            f"{args.model} does not find events: apply it with marginfold predict, or train a "
            "model on marked recordings with --events."
        )
    return detector.set_params(n_jobs=check_n_jobs(args.jobs))


def _present(args: Namespace, scanner: Scanner, estimate: EventEstimate | None) -> None:
    lines = count_lines(scanner.counts, scanner.scans)
    lines += events_lines(args.data.resolve().name, estimate) if estimate else []
    lines += [f"Wrote {args.output}."] if args.output else []
    for note in scanner.notes + unsearched_notes(scanner.scans):
        tell(note)
    if args.json:
        say(json.dumps(_record(scanner, estimate)))
    else:
        (say if args.output else tell)(*lines)
    _report(args, scanner, estimate, lines)


def _record(scanner: Scanner, estimate: EventEstimate | None) -> dict[str, Any]:
    classes = scanner.detector.classes_.tolist()
    return {
        "n_recordings": len(scanner.scans),
        "n_events": scanner.counts.total(),
        "classes": classes,
        "counts": [scanner.counts[label] for label in classes],
        "unsearched": unsearched_record(scanner.scans),
        **(events_record(estimate) if estimate else {}),
        "notes": scanner.notes,
    }


def _report(
    args: Namespace, scanner: Scanner, estimate: EventEstimate | None, lines: list[str]
) -> None:
    if args.report is not None:
        from marginfold.report.events import EventsPage  # matplotlib is slow to load.

        sketches = {
            scan.name: own for scan, own in zip(scanner.scans, scanner.sketches, strict=True)
        }
        notes = scanner.notes + unsearched_notes(scanner.scans)
        page = EventsPage(args.data.resolve().name, scanner.detector, sketches, notes, lines)
        page.write_scan(args.report, scanner.scans, estimate)
