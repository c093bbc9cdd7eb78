"""A worker's side of the log of served slates: calls add to a buffer, and one thread does all else."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from shortlist_engine.config import Config
from shortlist_engine.data.durations import DAY
from shortlist_engine.errors import ShortlistError
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Provenance
from shortlist_engine.serving.experiments import Experiments, Route
from shortlist_engine.store.slate_attribution import Rules
from shortlist_engine.store.slates import Served, Totals, new_key
from shortlist_engine.workspace import Workspace

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
OTHER_PLACEMENTS = "(others)"

_SETTLE_SECONDS = 2.0  # by when other workers have written the slates that an event may have come of
_EXPIRY_SECONDS = 3600
_BUFFERED_ITEMS = 1_000_000
_SLATES_A_WRITE = 5_000
_PLACEMENTS = 1_000  # each has a row in every day's totals, so a caller must not be able to add any number


def attribution_rules(config: Config) -> Rules:
    return Rules(
        config.events, config.results, {each.key: each.end for each in Experiments(config.experiments)}
    )


def stamp(
    request: Request, route: Route, provenance: Provenance, item_ids: Sequence[str], moment: float
) -> Served:
    """Give a slate its recommendation id and its variant. Returns what the log keeps of it."""
    key, user_id = new_key(moment), request.user or request.session
    provenance.recommendation_id, provenance.variant = f"{route.label}:{key}", route.variant
    if "\0" in user_id:  # which no stored id holds, and PostgreSQL would refuse with its whole batch
        user_id = ""
    return Served(
        key,
        user_id,
        route.label,
        request.placement,
        route.experiment,
        route.variant,
        provenance.snapshot_id,
        item_ids,
    )


class SlateLog:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Told what each step of attribution added to the totals, and of each slate that is dropped.
        self.on_attributed: Callable[[Totals], None] | None = None
        self.on_dropped: Callable[[], None] | None = None
        self.trouble: str | None = None  # why the log cannot be written
        self._lock = threading.Lock()
        self._buffer: list[Served] = []
        self._buffered_items = self._dropped = 0
        self._placements = {""}
        self._sequences: deque[tuple[float, int]] = deque()  # the store's, by when each was seen
        self._next_expiry = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="slate log", daemon=True)

    def start(self) -> None:
        """Call before the first slate is served."""
        self._attempt(self._begin)
        self._thread.start()

    def stop(self) -> None:
        """Write what is left."""
        self._stopping.set()
        self._thread.join()
        self._attempt(self.flush)

    def add(self, slate: Served) -> None:
        """Never waits for the store. With the buffer full, the slate is only counted."""
        if not self._workspace.config.results.log_slates:
            return
        with self._lock:
            if slate.placement not in self._placements:
                if len(self._placements) < _PLACEMENTS:
                    self._placements.add(slate.placement)
                else:
                    slate = slate._replace(placement=OTHER_PLACEMENTS)
            if self._buffered_items < _BUFFERED_ITEMS:
                self._buffer.append(slate)
                self._buffered_items += len(slate.items) + 1
                return
            self._dropped += 1
        if self.on_dropped:
            self.on_dropped()

    def flush(self) -> None:
        """A batch leaves the buffer only once it is stored, so an outage loses nothing that fits there."""
        for _ in range(0, len(self._buffer), _SLATES_A_WRITE):
            batch, dropped = self._buffer[:_SLATES_A_WRITE], self._dropped
            self._workspace.store.slates.append(batch, dropped)
            with self._lock:
                del self._buffer[: len(batch)]
                self._buffered_items -= sum([len(slate.items) + 1 for slate in batch])
                self._dropped -= dropped

    def _begin(self) -> None:
        if self._workspace.config.results.log_slates:
            self._workspace.store.slates.begin()

    def _run(self) -> None:
        while not self._stopping.wait(FLUSH_SECONDS):
            self._attempt(self._step)

    def _step(self) -> None:
        self.flush()
        # A backlog of events or of expired slates gets a third of the time, so that calls keep theirs.
        deadline = time.monotonic() + FLUSH_SECONDS / 2
        config, store = self._workspace.config, self._workspace.store
        until, rules = self._settled_sequence(), attribution_rules(config)
        while time.monotonic() < deadline and (added := store.slates.attribute(rules, until)):
            if self.on_attributed:
                self.on_attributed(added)
        while self._next_expiry < time.monotonic() < deadline:
            before = time.time() - min(config.results.keep_days, config.storage.keep_days or math.inf) * DAY
            if not store.slates.expire(before, [key for key, end in rules.ends.items() if end > before]):
                self._next_expiry = time.monotonic() + _EXPIRY_SECONDS

    def _settled_sequence(self) -> int:
        """The store's sequence number as it was a little while ago."""
        now, seen = time.monotonic(), self._sequences
        if not seen or now - seen[-1][0] > _SETTLE_SECONDS / 2:
            seen.append((now, self._workspace.store.sequence()))
        while len(seen) > 1 and now - seen[1][0] >= _SETTLE_SECONDS:
            seen.popleft()
        return seen[0][1] if now - seen[0][0] >= _SETTLE_SECONDS else 0

    def _attempt(self, work: Callable[[], None]) -> None:
        """Whatever befalls the log, the answers go on."""
        try:
            work()
            self.trouble = None
        except Exception as error:
            expected = isinstance(error, ShortlistError)
            trouble = (
                f"the log of served slates cannot be written: {error if expected else type(error).__name__}"
            )
            if trouble != self.trouble and not expected:
                log.error("the slate log failed", exc_info=error)
            self.trouble = trouble
