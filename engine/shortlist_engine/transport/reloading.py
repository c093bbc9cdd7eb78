"""Applies changes to shortlist.toml while a server runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shortlist_engine.config import FILE, Config, load_config
from shortlist_engine.errors import InvalidInput, ShortlistError
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.transport.access import Keys
from shortlist_engine.transport.gate import Gate
from shortlist_engine.transport.logs import log
from shortlist_engine.transport.trials import failing_pipelines

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine

_FIXED_SERVER_SETTINGS = ("tls", "threads", "queue", "wait_ms", "connection_seconds", "pin_workers")


class ConfigFollower:
    def __init__(self, engine: Engine, gate: Gate) -> None:
        self._engine, self._gate = engine, gate
        self._path = engine.workspace.directory / FILE
        self._seen = self._read()
        # The file and the snapshot of the last try, since a training can make a refused config valid.
        self._tried: tuple[bytes | None, str | None] = (None, None)
        self._problem = ""

    def look(self) -> None:
        """Apply the file if it has changed. For as long as it is not wholly in force, raise the reason."""
        text, snapshot = self._read(), self._engine.snapshot
        now = (text, snapshot.manifest.id if snapshot and self._problem else None)
        # A file that has only just changed may be half written.
        settled, self._seen = text == self._seen, text
        if settled and now != self._tried:
            try:
                config = load_config(self._path.parent)
                if self._read() == text:
                    self._tried = now
                    self._problem = self._apply(config)
            except ShortlistError as error:
                self._tried, self._problem = now, f"{error}. The last good config still serves"
        if self._problem:
            raise InvalidInput(self._problem)

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def _apply(self, given: Config) -> str:
        """All or nothing, but for the settings that need a restart. Returns a message if there are any."""
        engine, old = self._engine, self._engine.workspace.config
        fixed = {name: getattr(old.server, name) for name in _FIXED_SERVER_SETTINGS}
        config = given.model_copy(
            update={"storage": old.storage, "server": given.server.model_copy(update=fixed)}
        )
        if config != old:
            keys = Keys(config.server.keys)
            if self._gate.keys and not keys:
                raise InvalidInput(
                    f"{FILE} has no keys left, which would let anyone in; restart if you mean that"
                )
            self._check_pipelines(config)
            engine.reconfigure(config)
            engine.workspace.config, self._gate.config, self._gate.keys = config, config.server, keys
            log("config loaded")
        waiting = [f"server.{name}" for name, value in fixed.items() if getattr(given.server, name) != value]
        waiting += ["storage"] if given.storage != old.storage else []
        return f"restart the server to apply {', '.join(waiting)}" if waiting else ""

    def _check_pipelines(self, config: Config) -> None:
        """Try them out, which also loads their kernels. One that failed already need not block a change."""
        engine = self._engine
        if not engine.ready:
            return
        planner = Planner(config, engine.registry)
        failing = failing_pipelines(engine, planner, planner.pipelines(engine.live.model))
        known = engine.planner.pipelines(engine.live.model).keys() & failing.keys()
        already = failing_pipelines(engine, engine.planner, known)
        for name, cause in failing.items():
            if name not in already:
                raise InvalidInput(f"{FILE}: pipeline {name} cannot answer: {cause}")
