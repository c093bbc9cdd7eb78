"""All that commands print. Users' text is shown as text: never as markup, never as terminal escapes."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from shortlist_engine.errors import counted

# Control characters, and those that reverse the direction of the text.
_UNSAFE = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def plain(value: object) -> str:
    """One line that is safe to send to this terminal."""
    encoding = sys.stdout.encoding or "utf-8"
    return str(value).translate(_ESCAPES).encode(encoding, "backslashreplace").decode(encoding)


def tally(counts: Mapping[str, int]) -> str:
    """Such as `1,200 events, 1 user`, from counts by their plurals."""
    return ", ".join(counted(count, plural) for plural, count in counts.items())


def say(line: object = "") -> None:
    print(plain(line), flush=True)


def complain(message: object, label: str = "error") -> None:
    print(f"{label}: {plain(message)}", file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> None:
    """The columns named in `right` are aligned to the right. Sent to a file or a pipe, no row is wrapped."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(plain(name)), justify="right" if name in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def show_progress(line: str) -> None:
    """One line that the next replaces, on a terminal only."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{plain(line)}", end="", file=sys.stderr, flush=True)
