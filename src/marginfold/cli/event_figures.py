"""The figures of an estimate for events, and what a scan left unsearched."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from marginfold.cli.figures import CLASSES_SHOWN, share_with_interval
from marginfold.evaluation.events import EventEstimate
from marginfold.events.marks import UNNAMED
from marginfold.events.scan import Scan
from marginfold.io.marks import spelled
from marginfold.tables.text import counted, rounded, shorten

_RECORDINGS_SHOWN = 10


def events_record(estimate: EventEstimate) -> dict[str, Any]:
    """Return the figures as plain data. One that does not exist is None."""
    found, alarms, naming = estimate.found, estimate.false_alarms, estimate.naming
    return {
        "n_marks": estimate.n_marks,
        "found": found.accuracy if found.n_rows else None,
        "interval": list(found.interval) if found.n_rows else None,
        "n_false_alarms": alarms.n,
        "false_alarms": alarms.rate,
        "false_alarms_per": alarms.unit,
        "false_alarms_interval": list(alarms.interval),
        "f1": estimate.f1,
        "classes": estimate.classes.tolist(),
        "accuracy": naming.accuracy if naming.n_rows else None,
        "accuracy_interval": list(naming.interval) if naming.n_rows else None,
        "confusion": naming.confusion.tolist(),
        "by_class": {name: counts.tolist() for name, counts in estimate.by_class().items()},
    }


def events_lines(where: str, estimate: EventEstimate) -> list[str]:
    """Say how many marks were found `where`, how many alarms were false, and what was confused."""
    alarms, naming = estimate.false_alarms, estimate.naming
    low, high = map(rounded, alarms.interval)
    lines = [
        f"False alarms: {rounded(alarms.rate)} per {alarms.unit} (95% interval {low} to {high}), "
        f"{alarms.n:,} in all"
    ]
    if not estimate.n_marks:
        return [f"There are no marks in {where}.", *lines]
    found = f"{share_with_interval(estimate.found)} of {counted(estimate.n_marks, 'mark')}"
    source = [f"  from {estimate.folds}, each tuned anew"] if estimate.folds else []
    lines = [f"Found in {where}: {found}", *source, *lines, f"F1: {estimate.f1:.3f}"]
    if len(estimate.classes) > 1 and naming.n_rows:
        lines += [f"Right class, of those found: {share_with_interval(naming)}"]
        lines += _class_lines(estimate)
    if naming.n_unknown:
        unknown = counted(naming.n_unknown, "mark")
        lines.append(f"The labels of {unknown} that it found are not among the model's classes.")
    return lines


def _class_lines(estimate: EventEstimate) -> list[str]:
    counts, confusion = estimate.by_class(), estimate.naming.confusion
    names = [shorten(str(label)) for label in estimate.classes]
    width, lines = max(map(len, ["class", *names])), []
    for k in sorted(counts["f1"].argsort(kind="stable")[:CLASSES_SHOWN]):
        others = [(n, names[j]) for j, n in enumerate(confusion[k]) if n and j != k]
        taken = ", ".join(f"{name} ({n:,})" for n, name in sorted(others, reverse=True)[:2])
        marked, missed, false = (counts[key][k] for key in ("marked", "missed", "false_alarms"))
        figures = f"{marked:>7,} {missed:>7,} {false:>7,} {counts['f1'][k]:>6.3f}"
        lines.append(f"  {names[k]:<{width}} {figures}  {taken}".rstrip())
    return [f"  {'class':<{width}}   marks  missed   false     F1  taken for", *lines]


def count_lines(counts: Counter[Any], scans: Sequence[Scan]) -> list[str]:
    """Say how many events there were of each class, and never "none" of what was not searched."""
    where = counted(len(scans), "recording")
    if any(scan.doubts for scan in scans):
        searched = sum(scan.n_searched for scan in scans) / sum(s.last - s.first + 1 for s in scans)
        where = f"the {min(searched, 0.999):.1%} of {where} that could be searched"
    classes = ", ".join(f"{shorten(str(k))} {n:,}" for k, n in counts.most_common(CLASSES_SHOWN))
    are_named = bool(counts.keys() - {UNNAMED})
    return [f"Found {counted(counts.total(), 'event')} in {where}{f': {classes}' * are_named}."]


def unsearched_notes(scans: Sequence[Scan]) -> list[str]:
    """Name the recordings with stretches that were not searched, the worst first."""
    doubtful = [scan for scan in scans if scan.doubts]
    doubtful.sort(key=lambda scan: scan.n_searched / (scan.last - scan.first + 1))
    notes = [scan.warning() for scan in doubtful[:_RECORDINGS_SHOWN]]
    if (n_more := len(doubtful) - len(notes)) > 0:
        notes.append(f"Parts of {counted(n_more, 'more recording')} were not searched either.")
    return notes


def unsearched_record(scans: Sequence[Scan]) -> list[dict[str, Any]]:
    """Return every such stretch as plain data, with dates as text."""
    rows = (row for scan in scans if scan.doubts for row in scan.unsearched().to_dict("records"))
    return [
        {key: cell if isinstance(cell, int | float) else spelled(cell) for key, cell in row.items()}
        for row in rows
    ]
