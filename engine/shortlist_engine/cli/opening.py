"""Opens the data directory for a command."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from shortlist_engine.errors import NotFound

if TYPE_CHECKING:
    from shortlist_engine.workspace import Workspace


@contextmanager
def opened(directory: Path, *, create: bool = False, existing: bool = False) -> Iterator[Workspace]:
    """Where there is no store and none is to be created, an empty one stands in and leaves nothing behind.

    With `existing` that is an error, so that a mistyped directory does not pass for work done.
    """
    from shortlist_engine.config import load_config
    from shortlist_engine.store import FILE
    from shortlist_engine.workspace import Workspace

    config = load_config(directory)
    with ExitStack() as stack:
        if not (create or config.storage.store or (directory / FILE).exists()):
            if existing:
                raise NotFound(f"there is no store in {directory}; name the data directory with --dir")
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield stack.enter_context(Workspace(directory, config))
