"""`python server.py ARGS` is `shortlist serve ARGS`."""

import sys

from shortlist_engine.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
