"""What a file cannot say about itself. Each option is a flag of `shortlist import`."""

from typing import Literal

from pydantic import Field, field_validator

from shortlist_engine import limits
from shortlist_engine.config.settings import Settings
from shortlist_engine.data.records import Kind, Side


class ImportOptions(Settings):
    columns: list[str] | None = None
    """The columns' names from left to right. One that is named `_`, or left off the end, is not used."""
    map: dict[str, str] = Field(default_factory=dict)
    """Which column holds what, such as user=CustomerID. `_` stands for none."""
    part: str | None = None
    """The sheet of a workbook, or a pattern for the files to read in a folder or an archive."""
    query: str | None = None
    """The SELECT to run, where the source is a database."""
    since: str | None = None
    """A column of the query that only grows. Rows that an earlier import has read are left out."""
    header_line: int | None = Field(default=None, ge=0)
    """The line that holds the header, or 0 for none. Found by default."""
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]{1,8}$')
    """Found by default."""
    encoding: str | None = None
    """Detected by default."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a column that does not show it."""
    dates: Literal["dmy", "mdy", "ymd", "seconds", "milliseconds", "excel"] | None = None
    """How times are written, for a column that does not show it."""
    skip_bad_rows: bool = False
    """Leave out the rows that cannot be read. By default, one such row stops the import."""
    dry_run: bool = False
    """Read and check, but store nothing."""

    lines: Literal["baskets", "sequences"] | None = None
    """Events: each line is a basket, or a user followed by their items in order."""
    type: str | None = Field(default=None, min_length=1)
    """Events: the type of those that have none."""
    user: str | None = Field(default=None, min_length=1, max_length=limits.ID_LENGTH)
    """Events: the user of all, for a file of one person's history."""
    anonymous: list[str] | None = None
    """Events: the user ids that stand for nobody. By default NULL, NA, 0 and the like, where they seem to."""
    overlap: Literal["ask", "new", "repeat"] = "ask"
    """Events: what rows with no time are, if they equal stored ones."""

    kinds: dict[str, Kind] = Field(default_factory=dict)
    """Items and users: the kinds of attributes that should not be inferred."""
    patch: bool = False
    """Items and users: merge into the stored attributes. By default, a row replaces them all."""
    complete: bool = False
    """Items: the source is the whole catalogue, so hide the items that it lacks."""
    force: bool = False
    """Items: with `complete`, accept a source that is much shorter than the catalogue."""
    from_orders: bool | None = None
    """Items: the rows are order lines, so take each item's usual title and price. Found by default."""

    between: Side | None = None
    """Links: what they join. Users, unless the header speaks of items."""
    both_ways: bool = False
    """Links: also store each one reversed."""

    @field_validator("separator")
    @classmethod
    def _spelled_out(cls, separator: str | None) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)


DEFAULTS = ImportOptions()
