"""Which column holds what, by the names that people give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from shortlist_engine.data.records import Side
from shortlist_engine.errors import quoted, unknown
from shortlist_engine.files.table import Table

UNUSED = ("_", "")

_ID = "(id|uuid|key|code|no|nr|number)"
_USER = "(user|customer|cust|client|visitor|member|account|shopper|buyer|reviewer|viewer|player|person)"
_ITEM = "(item|product|stock|article|movie|film|book|song|track|artist|video|game|business|content|recipe)"
_GROUP = "(group|basket|session|order|invoice|cart|transaction|receipt)"
USERS = (f"{_USER}{_ID}|uid", f"{_USER}(name)?")
ITEMS = (f"{_ITEM}{_ID}|iid|(item|product)?sku(id)?|asin|isbn", f"{_ITEM}|(item|product)(s|name)")


def squeezed(name: str) -> str:
    """`Customer ID`, `customer_id` and `customerId` are one name. A unit, as in `time (UTC)`, is dropped."""
    return re.sub(r"\(.*\)|[\W_]", "", name.lower())


def unnamed(position: int) -> str:
    """What a column with no name is called, counting from 1."""
    return f"column {position}"


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column \d+", name))


@dataclass(frozen=True)
class Layout:
    """The roles that columns can play. A role's own name is its best spelling, then its patterns in turn."""

    spellings: dict[str, tuple[str, ...]]
    required: tuple[str, ...]
    example: str  # of --columns

    def matches(self, role: str, names: Sequence[str], mapping: dict[str, str]) -> list[str]:
        """The names that spell a role best."""
        if role in mapping:
            wanted = mapping[role]
            return [n for n in names if n == wanted] or [n for n in names if squeezed(n) == squeezed(wanted)]
        for pattern in (squeezed(role), *self.spellings[role]):
            if found := [name for name in names if re.fullmatch(pattern, squeezed(name))]:
                return found
        return []

    def named(self, names: Sequence[str], mapping: dict[str, str]) -> int:
        """How many roles these names speak of; 0 if they lack the first required one."""
        if not self.matches(self.required[0], names, mapping):
            return 0
        return sum(bool(self.matches(role, names, mapping)) for role in self.spellings)

    def assign(self, table: Table, *, renames: bool = False) -> dict[str, str]:
        """Role → column. With `renames`, --map may also give names that are not roles."""
        mapping, roles = table.options.map, {}
        free = table.frame.columns
        for role in dict.fromkeys([*mapping, *self.spellings]):
            if role not in self.spellings and not renames:
                raise unknown("--map name", role, self.spellings)
            if mapping.get(role) in UNUSED:
                continue
            found = self.matches(role, free, mapping)
            if len(found) > 1:
                choices = " or ".join(f"--map {quoted(f'{role}={name}')}" for name in found)
                raise table.error(f"more than one column could be the {role}; pass {choices}")
            if found:
                roles[role] = found[0]
                free.remove(found[0])
            elif role in mapping:
                raise table.error(f"--map names {quoted(mapping[role])}, which is not among {_listed(table)}")
        for role in self.required:
            self.require(table, roles, role)
        return roles

    def require(self, table: Table, roles: dict[str, str], role: str) -> None:
        if role not in roles:
            raise table.error(
                f"found no {role} among {_listed(table)}. Name it with --map {role}=COLUMN or,"
                f" if there is no header, name all with --columns {self.example}"
            )


def _listed(table: Table) -> str:
    names = table.frame.columns
    return f"the columns {', '.join(map(quoted, names[:12])) or '(none)'}{', ...' if len(names) > 12 else ''}"


EVENTS = Layout(
    {
        "item": ITEMS,
        "user": USERS,
        "type": ("(event|action|interaction|behaviou?r|feedback)(type|name)?",),
        "rating": (f"({_ITEM}|{_USER}|star)ratings?|ratings|stars|overall",),
        "value": ("quantity|qty|eventvalue", "weight|count|plays|playcount|listens"),
        "time": (
            "(event|unix|unixreview)?(timestamp|datetime|time)(ms|utc)?|ts",
            f"({_GROUP}|event|purchase|review|rating)?(date|time|datetime|timestamp)",
            "(created|occurred|rated|purchased|ordered)(at|on)?",
        ),
        "group": (f"{_GROUP}{_ID}", _GROUP),
        "event_id": (),
        "recommendation_id": (),
        "price": (),
    },
    required=("item",),
    example="user,item,rating,time (or see --baskets and --sequences)",
)

ATTRIBUTES: dict[Side, Layout] = {
    "item": Layout({"item": ("itemid", f"id|{ITEMS[0]}", ITEMS[1])}, ("item",), "item,title,genres"),
    "user": Layout({"user": ("userid", f"id|{USERS[0]}", USERS[1])}, ("user",), "user,age,country"),
}

_EITHER = f"({_USER}|{_ITEM}|node)?(id)?"
LINKS = Layout(
    {
        "source": (
            f"(source|src|from|follower|trustor){_EITHER}|({_USER}|{_ITEM}|node)(id)?[1a](id)?",
            *USERS,
            *ITEMS,
        ),
        "target": (
            f"(target|dst|to|friend|follows|followee|followed|following|trustee|related|similar|other){_EITHER}"
            f"|({_USER}|{_ITEM}|node)(id)?[2b](id)?",
        ),
        "weight": ("strength|value|score",),
    },
    required=("source", "target"),
    example="source,target,weight",
)


def speaks_of_items(name: str) -> bool:
    return bool(re.search(f"{_ITEM}|sku|asin|isbn", squeezed(name)))
