"""`Store.slates`: the transactions on the log of served slates. None of them raises the sequence number."""

from collections.abc import Sequence

from shortlist_engine.store import slates
from shortlist_engine.store.database import Database
from shortlist_engine.store.slate_attribution import Attribution, Rules, position
from shortlist_engine.store.slates import Served, Totals

_EVENTS_A_STEP = 2_000  # other writers wait for a step
_UNSETTLED_EVENTS = 20_000  # a report counts so many in memory


class SlateStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self) -> None:
        """Count events from now on, unless that has begun already."""
        if not self._database.query("SELECT 1 FROM attributed"):
            with self._database.writing() as session:
                slates.begin(session)

    def append(self, served: Sequence[Served], dropped: int = 0) -> None:
        """`dropped` is how many more were served."""
        with self._database.writing() as session:
            slates.append(session, served, dropped)

    def attribute(self, rules: Rules, until: int) -> Totals | None:
        """Add the next events up to a sequence number to the totals. Returns what they added, or None if
        there is nothing to do yet. Every slate that was served before `until` should be in the log.
        """
        if not self._database.query("SELECT 1 FROM attributed WHERE sequence < ?1", until):
            return None
        with self._database.writing() as session:
            if (position(session) or 0) >= until:  # another worker came first
                return None
            step = Attribution(session, rules, until, _EVENTS_A_STEP)
            if step.premature:
                return None
            step.save()
        return step.added

    def totals(self, rules: Rules) -> Totals:
        """With every stored event. The newest are not saved, as their slates may still be on their way."""
        newest = self._database.query("SELECT sequence FROM state")[0][0]
        while self.attribute(rules, newest - _UNSETTLED_EVENTS):
            pass
        with self._database.reading() as session:
            found = slates.totals(session)
            if position(session) is not None:
                added = Attribution(session, rules, newest, newest).added
                for key, amount in added.daily.items():
                    found.daily[key] = found.daily.get(key, 0) + amount
                for group, amount in added.variants.items():
                    found.variants[group] = found.variants.get(group, 0) + amount
        return found

    def expire(self, before: float, running: Sequence[str]) -> bool:
        """Delete some of what is older, except the participants of `running`. True if more is left."""
        with self._database.writing() as session:
            return slates.expire(session, before, running)
