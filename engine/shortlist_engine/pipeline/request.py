"""What a caller asks for. The transports turn their messages into these."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shortlist_engine import limits
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput


class PipelineChoice(NamedTuple):
    """A named pipeline, and what a request sets over it. None leaves the pipeline's own."""

    name: str = ""
    generators: tuple[str, ...] | None = None
    rankers: tuple[str, ...] | None = None
    rules: tuple[str, ...] | None = None
    params: str = ""  # by component, as JSON text, so that a choice can be a key


@dataclass(slots=True)
class Request:
    """The fields are those of RankRequest in recommender.proto, which describes them."""

    user: str = ""
    history: Sequence[Event] = ()
    attributes: Mapping[str, object] | None = None
    context: Mapping[str, object] | None = None
    k: int | None = None
    pipeline: PipelineChoice = PipelineChoice()  # noqa: RUF009
    seed: int = 0
    filter: str = ""  # as JSON text
    allow: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    allow_repeats: bool | None = None
    candidates: Sequence[str] | None = None
    page_token: str = ""
    return_attributes: Sequence[str] = ()
    placement: str = ""
    session: str = ""
    text: str | None = None
    search_in: Collection[str] | None = None

    def count(self, default: int) -> int:
        """How many results to give."""
        if self.k is None:
            return default
        if not 1 <= self.k <= limits.K:
            raise InvalidInput(f"k is {self.k:,}; it must be from 1 to the limit of {limits.K:,}")
        return self.k


class PageRow(NamedTuple):
    """A slate of a page or, with `by`, one for each of the `slates` best values of that attribute."""

    request: Request
    by: str = ""
    slates: int = 1


def both_filters(first: str, second: str) -> str:
    """The filter that passes what both do. All three are JSON text, or empty."""
    return f'{{"and": [{first}, {second}]}}' if first and second else first or second
