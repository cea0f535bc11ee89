"""The options of every command. Command NAME is run by `run(args)` in the module `cli.NAME`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NoReturn

from marginfold.cli.terminal import tell
from marginfold.features.family_names import FAMILY_NAMES

_SCORES = [
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "matthews_corrcoef",
    *(
        f"{name}{mean}"
        for name in ("f1", "precision", "recall")
        for mean in ("", "_macro", "_weighted")
    ),
]
_MARKS = "marks: a table of recording, start, end and label"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"{self.prog}: {message} (see {self.prog} --help).")
        self.exit(2)


def build_parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(prog="marginfold", description="Margin classifiers that tune themselves.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    declarations = {
        "train": _train,
        "predict": _predict,
        "scan": _scan,
        "compare": _compare,
        "demo": _demo,
    }
    for name, declare in declarations.items():
        declare(commands.add_parser(name, help=declare.__doc__, description=declare.__doc__))
    return parser


def _train(parser: ArgumentParser) -> None:
    """Tune a model, estimate how it will do on new data, and save it."""
    _labelled_data(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="model file to write"
    )
    parser.add_argument(
        "--test", type=Path, metavar="FILE", help="also score on this labelled file"
    )
    _task(parser)
    _events(parser)
    add = _method(parser)
    add("--method", choices=["svm", "ho-kashyap"], default="svm", help="default: svm")
    add(
        "--kernel",
        choices=["auto", "linear", "rbf", "laplacian", "poly"],
        default="auto",
        help="default: auto, which tries linear, rbf and laplacian",
    )
    add(
        "--taus",
        type=float,
        nargs="+",
        metavar="T",
        help="losses to try: 0 is the hinge, more is pinball; default: the hinge and its square",
    )
    add("--class-weight", choices=["balanced"], help="give rare classes as much weight as common")
    add("--scoring", choices=_SCORES, metavar="NAME", help=f"tune for {', '.join(_SCORES)}")
    for share, letter in (("precision", "P"), ("recall", "R")):
        meaning = f"set the threshold for this {share} of the rarer of two classes"
        add(f"--{share}", type=float, metavar=letter, help=meaning)
    _scheduler(add)
    _results(parser)


def _task(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("task").add_argument
    add(
        "--task",
        choices=["classify", "regress", "novelty"],
        help="default: regress for a quantity, novelty for one class, or else classify",
    )
    add("--normal", metavar="LABEL", help="for novelty, the normal rows; default: the commonest")
    add("--false-alarms", type=float, metavar="RATE", help="for novelty; default: 0.01")


def _events(parser: ArgumentParser) -> None:
    units = "A LENGTH, also of --window, is in the unit of the positions, or names one: 150ms."
    add = parser.add_argument_group("events in long recordings", units).add_argument
    add("--events", type=Path, metavar="FILE", help=f"DATA is recordings, and these {_MARKS}")
    add(
        "--threshold", type=float, metavar="P", help="least probability to report; default: best F1"
    )
    add("--gap", metavar="LENGTH", help="closer events are one; default: learnt")
    add("--tolerance", metavar="LENGTH", help="how near to a point mark counts as found")
    add("--test-events", type=Path, metavar="FILE", help="the marks of --test, if not in --events")


def _scan(parser: ArgumentParser) -> None:
    """Find events in long recordings."""
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file that train --events wrote")
    add("data", type=Path, metavar="RECORDINGS", help="a table of samples, or a folder of them")
    add("-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output")
    add("--events", type=Path, metavar="FILE", help=f"also score against {_MARKS}")
    add("--rate", type=float, metavar="HZ", help="samples a second, if no column gives them")
    add("--jobs", type=int, metavar="N", help="threads to use; default: every core")
    _results(parser)
    _file_format(parser)


def _predict(parser: ArgumentParser) -> None:
    """Apply a model to new data."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file that train wrote")
    parser.add_argument("data", type=Path, metavar="DATA", help="rows like those it was trained on")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output"
    )
    add = parser.add_argument
    add("--explain", type=int, metavar="N", help="name the N columns that moved each answer most")
    add(
        "--unknown",
        type=float,
        metavar="RATE",
        help="also withhold the least familiar rows, at this rate of false alarms; 0 answers all",
    )
    _scheduler(add)
    _long_table(parser)
    _file_format(parser)


def _compare(parser: ArgumentParser) -> None:
    """Compare Ho-Kashyap and the hard-margin, soft-margin and pinball SVMs on your data."""
    _labelled_data(parser)
    parser.set_defaults(task="classify")
    _protocol(_method(parser))
    _results(parser)


def _demo(parser: ArgumentParser) -> None:
    """Run that comparison on simulated rail signatures."""
    _results(parser)


def _labelled_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="CSV, TSV, Excel, Parquet, ARFF, LIBSVM, .npz, .ts, or a folder of signals",
    )
    add = parser.add_argument_group("columns, by name or by position from 1").add_argument
    add("--target", metavar="COL", help="what to predict; default: one named so, or else the last")
    add(
        "--group",
        metavar="COL",
        help="rows of one value stay in one fold; default: an ID that repeats; or none",
    )
    add("--drop", metavar="COL", action="append", default=[], help="leave out; may be repeated")
    add(
        "--keep", metavar="COL", action="append", default=[], help="use, though it looks like an ID"
    )
    add("--category", metavar="COL", action="append", default=[], help="its numbers are codes")
    add("--text", metavar="COL", action="append", default=[], help="its cells are free text")
    add = _long_table(parser)
    add("--features", metavar="A,B", help=f"any of {', '.join(FAMILY_NAMES)}; default: all")
    add("--channels", choices=["real", "complex"], help="complex pairs them; default: real")
    _file_format(parser)


def _long_table(parser: ArgumentParser) -> Any:
    add = parser.add_argument_group("sensor windows").add_argument
    add(
        "--window",
        metavar="COL|LENGTH",
        help="the column that names each row's window; or cut into windows of 256 or 0.5s; or none",
    )
    add("--rate", type=float, metavar="HZ", help="samples a second; default: as the times show")
    add(
        "--order",
        metavar="COL",
        help="the time of each sample; without --window, of each row, to test on the future",
    )
    return add


def _file_format(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("where a file is ambiguous").add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--header", choices=["yes", "no"], help="whether the table starts with column names")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--missing", metavar="TEXT", action="append", default=[], help="also means 'no value'")


def _method(parser: ArgumentParser) -> Any:
    add = parser.add_argument_group("method").add_argument
    add("--select", action="store_true", help="give each class its own features and tuning")
    add("--jobs", type=int, metavar="N", help="threads to use; default: every core")
    return add


def _scheduler(add: Any) -> None:
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="a Dask scheduler, for a folder of Parquet files; default: a local cluster",
    )


def _protocol(add: Any) -> None:
    add(
        "--protocol",
        choices=["nested", "paper"],
        default="nested",
        help="paper selects and tunes on all rows, which is optimistic; default: nested",
    )


def _results(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--report", type=Path, metavar="F.html", help="also write a report with figures")
    add("--json", action="store_true", help="print one JSON object in place of the summary")
