"""What needs an operator's attention. The log, a metric, GetStatus and `shortlist status` tell the same.

Problems are causes in words, by kind. See "Problems" in docs/monitoring.md.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from logging import ERROR
from typing import TYPE_CHECKING

from shortlist.v1.admin_pb2 import Training
from shortlist_engine.errors import Unavailable
from shortlist_engine.snapshots.folder import write_file
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.trainer import last_training
from shortlist_engine.workspace import Workspace

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.metrics import Metrics

_FILE = "problems.json"  # what only a running worker can know, for other processes to read
_FILE_SECONDS = 60  # an older file is a dead worker's
_LOOK_SECONDS = 2.0
_SHARED_LOOK_SECONDS = 10.0  # object storage charges for each listing


def problems(workspace: Workspace) -> dict[str, str]:
    """Those that the data directory shows, and those that its running workers report."""
    path, reported = workspace.directory / _FILE, {}
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < _FILE_SECONDS:
            reported = json.loads(path.read_bytes())
    return reported | _stored(workspace)


def of_engine(engine: Engine) -> dict[str, str]:
    found = {f"plugin {name}": cause for name, cause in engine.problems().items()}
    if engine.experiments.problem:
        found["experiments"] = engine.experiments.problem
    if engine.slate_log and engine.slate_log.trouble:
        found["slate_log"] = engine.slate_log.trouble
    return found


def _stored(workspace: Workspace) -> dict[str, str]:
    found, repository = {}, workspace.snapshots
    try:
        activated, latest = repository.activated(), repository.latest()
        if activated and (fault := repository.fault(activated[0])):
            found["snapshots"] = f"the active {fault}"
    except Unavailable as error:
        activated, latest, found["snapshots"] = [], None, str(error)
    if latest and latest.held_back and latest.id not in activated:
        found["held_back"] = f"snapshot {latest.id} is held back: {latest.held_back_notice()}"
    training = last_training(workspace.directory)
    superseded = latest and latest.created > training.start_time.ToNanoseconds() / 1e9
    if training.state == Training.STATE_FAILED and not superseded:
        found["training"] = f"the last training failed: {training.report}"
    return found


class Monitor:
    """Looks for problems on behalf of one worker, and tells of each when it begins and when it ends."""

    def __init__(self, engine: Engine, metrics: Metrics | None) -> None:
        self._engine, self._metrics = engine, metrics
        self._path = engine.workspace.directory / _FILE
        self._known: dict[str, str] = {}
        self._reporting = False
        self._next_look = 0.0
        self._active: str | None = None

    def look(self, troubles: Mapping[str, str]) -> None:
        """For the server to call often, with the causes of its own background tasks' failures."""
        workspace = self._engine.workspace
        if time.monotonic() < self._next_look:
            return
        shared = workspace.config.storage.snapshots
        self._next_look = time.monotonic() + (_SHARED_LOOK_SECONDS if shared else _LOOK_SECONDS)
        own = {**troubles, **of_engine(self._engine), **self._not_serving_the_active()}
        self._report(own)
        found = own | _stored(workspace)
        for kind in sorted(self._known.keys() - found.keys()):
            log("problem ended", kind=kind)
        for kind, cause in sorted(found.items() - self._known.items()):
            log("problem", ERROR, kind=kind, cause=cause)
        if self._metrics:
            self._metrics.see_problems({kind: kind in found for kind in self._known | found})
        self._known = found

    def close(self) -> None:
        self._report({})

    def _not_serving_the_active(self) -> dict[str, str]:
        try:
            active = self._engine.workspace.snapshots.active()
        except Unavailable:
            return {}  # `_stored` tells of that
        settled, self._active = active == self._active, active  # or else a swap is under way
        serving = self._engine.snapshot.manifest.id if self._engine.snapshot else None
        if active == serving or not settled:
            return {}
        if not active:
            cause = f"the snapshot storage is lost or was emptied, and {serving} serves from memory only"
        else:
            cause = f"the active snapshot {active} cannot be loaded, and {serving or 'nothing'} serves"
        return {"snapshots": f"{cause}; run `shortlist train`"}

    def _report(self, own: Mapping[str, str]) -> None:
        """Workers share the file. One that still has a problem writes it again at its next look."""
        with suppress(OSError):
            if own:
                write_file(self._path, json.dumps(own).encode())
            elif self._reporting:
                self._path.unlink()
        self._reporting = bool(own)
