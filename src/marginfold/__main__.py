"""Run the command line as `python -m marginfold`."""

import sys

from marginfold.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
