"""Run the benchmarks, one script at a time. Each writes its tables to results/.

Then put the means and worst cells into docs/benchmarks.md, and draw its figures.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from overview import draw, write_table

SCRIPTS = (
    *("auto", "signals", "events", "linear", "paths", "kernels", "losses", "shapes", "ho_kashyap"),
    *("answers", "novelty", "commands", "signals_sizes", "interval_coverage", "cluster"),
)
# aeon pins NumPy and Numba, so it has its own environment.
WITH_AEON = {"signals": ["speed", "one_thread"], "events": ["sliding"]}
WITHOUT_AEON = {
    "signals": ["archive", "accuracy", "scaling", "traces"],
    "events": ["heartbeats", "long_recording"],
}


def run(python: str, script: str, data: Path | str, studies: list[str]) -> bool:
    print(f"\n# {script}", flush=True)
    command = [python, Path(__file__).with_name(f"{script}.py"), data, *studies]
    return subprocess.run(command, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of the data sets")
    parser.add_argument("scripts", nargs="*", default=SCRIPTS, help=f"any of {', '.join(SCRIPTS)}")
    parser.add_argument("--aeon", metavar="PYTHON", help="a Python with aeon and marginfold")
    args, failed = parser.parse_args(), []
    for script in args.scripts:
        with tempfile.TemporaryDirectory() as scratch:
            data = scratch if script == "cluster" else args.data
            worked = run(sys.executable, script, data, WITHOUT_AEON.get(script, []))
        if script in WITH_AEON and args.aeon:
            worked &= run(args.aeon, script, data, WITH_AEON[script])
        elif script in WITH_AEON:
            print(f"\nWithout --aeon, skipped: {', '.join(WITH_AEON[script])}.")
        failed += [script] * (not worked)
    write_table()
    draw()
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
