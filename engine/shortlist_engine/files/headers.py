"""Which column holds what, by the names in data/vocabulary/columns.toml."""

import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files

import polars as pl

from shortlist_engine.errors import InvalidInput, quoted, unknown
from shortlist_engine.files.table import Table

UNUSED = ("_", "")
VOCABULARY = tomllib.loads((files("shortlist_engine.data") / "vocabulary/columns.toml").read_text("utf-8"))
_COLUMNS_SHOWN = 100
EXTRAS = ("price", "total", "status")  # a doubt about these stops no import

Roles = dict[str, str]  # role → column


@cache
def pattern(names: str) -> str:
    """The regular expression for a string of the vocabulary."""
    either = "|".join(names.replace("*", ".*").split())
    return "(?:" + re.sub(r"\{(\w+)\}", lambda word: pattern(VOCABULARY["words"][word[1]]), either) + ")"


@lru_cache(1 << 12)
def squeezed(name: str) -> str:
    """`Customer ID`, `customer_id` and `customerId` are one name. A unit, as in `time (UTC)`, is dropped."""
    return re.sub(r"^g:|:(token|float)(_seq)?$|\(.*\)|[\W_]", "", re.sub(r"(?<=.)#$", "no", name.lower()))


@lru_cache(1 << 14)
def spells(name: str, names: str) -> bool:
    return bool(re.fullmatch(pattern(names), squeezed(name)))


def spelled(cells: pl.Series, words: str) -> pl.Series:
    """Which cells of text are one of some words of the vocabulary."""
    return cells.is_in([cell for cell in cells.drop_nulls().unique() if spells(cell, words)])


def unnamed(position: int) -> str:
    """What a column with no name is called, counting from 1."""
    return f"column {position}"


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column \d+", name))


@dataclass(frozen=True)
class Layout:
    """The roles that the columns of one kind of file can play."""

    name: str  # of its part of the vocabulary
    required: tuple[str, ...]
    example: str  # of --columns

    @property
    def roles(self) -> list[str]:
        return list(VOCABULARY[self.name])

    def candidates(self, role: str, names: Sequence[str]) -> list[list[str]]:
        """The names that spell a role, in groups from the best spelling down. Wrapped fields come last."""
        spellings = VOCABULARY[self.name][role].get("names", [])
        spellings = spellings if role in spellings else [squeezed(role), *spellings]
        groups = [[name for name in names if spells(name, spelling)] for spelling in spellings]
        groups += [[name for name in names if spells(_unwrapped(name), spelling)] for spelling in spellings]
        return [group for group in groups if group]

    def possible(self, role: str, names: Iterable[str], key: str = "maybe") -> list[str]:
        """The names that the role's `maybe` or `hint` lists."""
        entry = VOCABULARY[self.name][role]
        listed = (name for name in names if key in entry and spells(_unwrapped(name), entry[key]))
        return [name for name in listed if not (is_unnamed(name) or spells(name, entry.get("never", "")))]

    @cached_property
    def _known(self) -> str:
        entries = VOCABULARY[self.name]
        maybe = [entry.get("maybe", "") for role, entry in entries.items() if role not in ("item", "time")]
        names = [spelling for entry in entries.values() for spelling in entry.get("names", ())]
        return " ".join([*map(squeezed, entries), *maybe, *names])

    def knows(self, name: str) -> bool:
        """Whether a name suggests any role."""
        return spells(_unwrapped(name), self._known)

    def matches(self, role: str, names: Sequence[str], mapping: Roles) -> list[str]:
        """The names that spell a role best."""
        if role in mapping:
            return _called(mapping[role], names)
        return next(iter(self.candidates(role, names)), [])

    def named(self, names: Sequence[str], mapping: Roles) -> int:
        """How many roles these names speak of; 0 if they lack the first required one."""
        if not self.matches(self.required[0], names, mapping):
            return 0
        return len({name for role in self.roles for name in self.matches(role, names, mapping)[:1]})

    def _mapping(self, table: Table, given: Roles) -> Roles:
        """What --map says, and then what the vocabulary says of an export with these columns."""
        names, mapping = table.frame.columns, dict(given)
        taken = {name for wanted in mapping.values() for name in _called(wanted, names)}
        for export in VOCABULARY["exports"]:
            if self.name in export and all(_called(name, names) for name in export["has"]):
                table.report.note(f"Read it as {export['name']}.")
                for role, wanted in export[self.name].items():
                    if wanted in UNUSED or set(_called(wanted, names)) - taken:
                        mapping.setdefault(role, wanted)
        return mapping

    def assign(
        self,
        table: Table,
        fits: Callable[[str, str, Roles], bool] = lambda *_: True,
        given: Roles | None = None,
    ) -> Roles:
        """Role → column. `fits(role, column, roles so far)` says whether a column's values suit a role."""
        mapping = self._mapping(table, table.options.map if given is None else given)
        free, roles = table.frame.columns, Roles()
        if self.name in ("events", "links") and (strangers := mapping.keys() - self.roles):
            raise unknown("--map name", min(strangers), self.roles)

        def give(role: str, found: list[str]) -> None:
            if any(not table.frame[found[0]].equals(table.frame[other]) for other in found[1:]):
                choices = " or ".join(f"--map {quoted(f'{role}={name}')}" for name in found)
                if role in EXTRAS:
                    return table.report.note(f"More than one column could be the {role}; pass {choices}.")
                raise table.error(f"more than one column could be the {role}; pass {choices}")
            if found:
                roles[role] = table.report.choices[role] = found[0]
                free.remove(found[0])

        def fitting(role: str, names: list[str]) -> list[str]:
            filled = (name for name in names if table.frame[name].count())
            return [n for n in filled if table.decide(f"{n} is the {role}", fits, role, n, roles)]

        for role, wanted in mapping.items():
            if wanted not in UNUSED and not _called(wanted, free):
                raise table.error(f"--map names {quoted(wanted)}, which is not among {_listed(table)}")
            give(role, [] if wanted in UNUSED else _called(wanted, free))
        for role in (open_roles := [role for role in self.roles if role not in mapping]):
            earlier = table.report.choices.get(role)  # in the blocks before this one
            groups = (fitting(role, group) for group in self.candidates(role, free))
            give(role, [earlier] if earlier in free else next(filter(None, groups), []))
        for role in [role for role in reversed(open_roles) if role not in roles]:
            # If no column fits, the best name stands, so that its cells are pointed out as bad.
            optional = role in ("type", "event_id", *EXTRAS)
            named = [n for n in self.matches(role, free, {}) if not (optional and table.frame[n].count())]
            give(role, fitting(role, self.possible(role, free)) or named)
        for role in self.required:
            if role not in roles:
                raise self.missing(table, role)
        for role in sorted(set(open_roles) - roles.keys()):
            for name in self.possible(role, free, "hint")[:1]:
                table.report.note(f"Found no {role}. If that is {quoted(name)}, pass --map {role}=COLUMN.")
        return roles

    def missing(self, table: Table, role: str, more: str = "") -> InvalidInput:
        more += ". To read only some of the files, pass --part NAME" * bool(table.part)
        return table.error(
            f"found no {role} among {_listed(table)}. Name it with --map {role}=COLUMN or,"
            f" if there is no header, name all with --columns {self.example}{more}"
        )


def _unwrapped(name: str) -> str:
    wrapper, dot, rest = name.partition(".")
    return _unwrapped(rest) if dot and spells(wrapper, "{wrappers}") else name


def _called(wanted: str, names: Sequence[str]) -> list[str]:
    return [wanted] if wanted in names else [name for name in names if squeezed(name) == squeezed(wanted)]


def _listed(table: Table) -> str:
    shown = ", ".join(map(quoted, table.frame.columns[:_COLUMNS_SHOWN])) or "(none)"
    return f"the columns {shown}{', ...' * (table.frame.width > _COLUMNS_SHOWN)}"


_NO_USERS = "with group for user if each session is one; or see --baskets and --sequences"
EVENTS = Layout("events", ("item",), f"user,item,rating,time ({_NO_USERS})")
LINKS = Layout("links", ("source", "target"), "source,target,weight")
ORDER_LINES = Layout("lines", (), "")
ATTRIBUTES = {
    "item": Layout("item", ("item",), "item,title,genres"),
    "user": Layout("user", ("user",), "user,age,country"),
}
