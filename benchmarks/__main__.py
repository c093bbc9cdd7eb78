"""Runs the speed benchmarks one after another, and writes what they print into docs/performance.md.

    python -m benchmarks [NAME...] [--work DIR]

Keep the machine otherwise idle. Trained data directories are kept in DIR, and made when first needed.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.commands import shortlist
from benchmarks.datasets import LOADERS
from benchmarks.jobs.protocols import JOBS
from benchmarks.quality import import_frames

PAGE = Path(__file__).parents[1] / "docs/performance.md"

# The name of a block on the page, and the command that fills it. {name} is that data set's directory.
BLOCKS = {
    "serving": "serving {gowalla} --chart docs/images/serving.png",
    "serving-diginetica": "serving {next-click}",
    "serving-retail": "serving {next-order}",
    "http": "http_calls {gowalla}",
    "export": "batch_export {gowalla}",
    "wmf": "wmf_training --repeats 1",
    "knn": "knn_training",
    "mining": "mining",
    "importing": "importing",
    "recording": "recording",
    "overload": "overload {gowalla}",
    "writes": "writes {150k}",
    "interfaces": "interfaces {next-order} {150k}",
}


def directory(name: str, work: Path) -> str:
    path = work / name
    if name in LOADERS | JOBS and not path.exists():
        data = LOADERS[name]() if name in LOADERS else JOBS[name](False)
        import_frames(path, data.train, data.items)
        shortlist("train", "--dir", path)
    return str(path)


def printed(command: str, work: Path) -> str:
    module, *arguments = (
        re.sub(r"{(.*)}", lambda m: directory(m[1], work), word) for word in command.split()
    )
    return subprocess.check_output([sys.executable, "-m", f"benchmarks.{module}", *arguments], text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(BLOCKS), metavar="NAME", help=", ".join(BLOCKS))
    parser.add_argument("--work", type=Path, default=Path(".tools/bench"))
    options = parser.parse_args()
    for name in options.names:
        text = printed(BLOCKS[name], options.work)
        print(f"== {name}\n{text}", flush=True)
        before, marker, rest = PAGE.read_text().partition(f"<!-- {name} -->\n```\n")
        PAGE.write_text(before + marker + text + rest[rest.index("```") :])


if __name__ == "__main__":
    main()
