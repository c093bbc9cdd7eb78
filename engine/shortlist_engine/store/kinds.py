"""The table of attributes' kinds. A kind is inferred when first seen, and holds while any row has a value."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shortlist_engine import limits
from shortlist_engine.data import validation
from shortlist_engine.data.records import RESERVED, Attributes, Kind, Side, Value
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.store.attributes import CONVERTERS, infer, is_list, widest
from shortlist_engine.store.database import Session

# An attribute that no row holds stays known, so that a filter on `on_sale` still works between sales.
_MOST_UNUSED = 100


def known(session: Session, side: Side, unused: bool = True) -> dict[str, Kind]:
    sql = "SELECT name, kind FROM kinds WHERE side = ?1 AND holders >= ?2 ORDER BY name"
    return dict(session.run(sql, side, int(not unused)))


@dataclass
class _Entry:
    kind: Kind
    width: int  # of a vector
    holders: int  # rows that have a value

    def convert(self, value: Value) -> Value:
        stored = CONVERTERS[self.kind](value)
        if self.width and stored and len(stored) != self.width:
            raise ValueError(f"has {len(stored)} numbers, not {self.width}")
        return stored

    def problem(self, value: Value) -> str | None:
        try:
            self.convert(value)
        except ValueError as problem:
            return f"has the kind {self.kind}, but this {infer(value) or 'empty'} value {problem}"
        return None


class KindsWriter:
    """One side's kinds during one write: `fit` its values, `count` what it replaces, then `save`.

    A write may change a kind if it leaves no value of the old one. Unasked, it changes only text, which
    is what a stray value is taken for, and kinds that no row holds.
    """

    def __init__(self, session: Session, side: Side, given: dict[str, Kind]) -> None:
        self._session, self._side = session, side
        self._given = given | (RESERVED if side == "item" else {})
        rows = session.run("SELECT name, kind, width, holders FROM kinds WHERE side = ?1", side)
        self._before = {name: _Entry(*rest) for name, *rest in rows}
        self._entries = {name: replace(entry) for name, entry in self._before.items()}
        self._settled: set[str] = set()
        # For each changed kind: how many rows still hold the old one, and what to say if any is left.
        self._outdated: dict[str, int] = {}
        self._conflicts: dict[str, str] = {}

    def fit(self, rows: Sequence[Attributes], first_row: int) -> list[Attributes]:
        """Each row with its values in their stored form, and None for an absent one."""
        self._settle(rows, first_row)
        fitted = []
        for row, values in enumerate(rows, first_row):
            converted: Attributes = {}
            for name, value in values.items():
                entry = self._entries.get(name)  # an unknown name has held nothing but empty lists
                try:
                    converted[name] = None if value is None or entry is None else entry.convert(value)
                except ValueError:
                    problem = self._entries[name].problem(value)
                    raise InvalidInput(
                        f"row {row}: attribute {name!r} {problem}; nothing was stored"
                    ) from None
            fitted.append(converted)
        return fitted

    @property
    def changing(self) -> bool:
        return bool(self._outdated)

    def overwritten(self, names: Iterable[str]) -> None:
        """Note that one row has lost the values that it had under these names before the write."""
        for name in self._outdated.keys() & names:
            self._outdated[name] -= 1

    def count(self, old: Attributes, new: Attributes) -> None:
        for name in old.keys() ^ new.keys():
            self._entries[name].holders += 1 if name in new else -1

    def save(self) -> None:
        for name, left in self._outdated.items():
            if left > 0:
                raise InvalidInput(
                    f"{self._conflicts[name]}; nothing was stored. To change the kind, give a new value "
                    f"or none to every {self._side} that has one ({left:,} more)"
                )
        entries = self._entries
        unused = {name for name, entry in entries.items() if not entry.holders}
        limits.check(f"the number of {self._side} attributes", len(entries) - len(unused), limits.ATTRIBUTES)
        changed = {name for name, entry in entries.items() if entry != self._before.get(name)}
        dropped = unused & changed if len(unused) > _MOST_UNUSED else set()
        if len(entries) - len(dropped) > limits.ATTRIBUTES:
            dropped = unused
        if changed or dropped:
            sql = "DELETE FROM kinds WHERE side = ?1 AND name IN ?2"
            self._session.run(sql, self._side, list(changed | dropped))
            rows = [(self._side, name, *vars(entries[name]).values()) for name in changed - dropped]
            self._session.insert("kinds", rows)

    def _settle(self, rows: Sequence[Attributes], first_row: int) -> None:
        """Decide the kinds of the attributes that this write has not given before."""
        firsts: dict[str, tuple[int, Value]] = {}
        seen: defaultdict[str, dict[Kind, None]] = defaultdict(dict)  # the kinds of a name's values, in order
        for row, values in enumerate(rows, first_row):
            for name, value in values.items():
                if name in self._settled or (kind := infer(value)) is None:
                    continue
                if name not in firsts:
                    validation.check_id(f"row {row}: an attribute's name", name)
                    firsts[name] = row, value
                    old = self._entries.get(name)
                    if name in self._given or (old and not old.problem(value)):
                        self._settled.add(name)
                seen[name][kind] = None
        self._settled.update(firsts)
        limits.check(f"the number of {self._side} attributes", len(self._settled), limits.ATTRIBUTES)
        for name, (row, first) in firsts.items():
            kind = self._given.get(name) or widest(list(seen[name]))
            if kind not in CONVERTERS:
                raise unknown("kind of attribute", kind, CONVERTERS)
            old = self._entries.get(name)
            new = _Entry(kind, len(first) if kind == "vector" and is_list(first) else 0, 0)
            if old is None:
                self._entries[name] = new
                continue
            problem = old.problem(first)
            asked = name in self._given and (kind, new.width) != (old.kind, old.width)
            if asked or (problem and (not old.holders or (old.kind == "text" and kind != "text"))):
                self._entries[name] = replace(new, holders=old.holders)
                self._outdated[name] = old.holders
                problem = problem or f"has the kind {old.kind}, not {kind}"
                self._conflicts[name] = f"row {row}: attribute {name!r} {problem}"
