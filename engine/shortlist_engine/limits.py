"""The limits on input, set above real use. Input past one is refused before work starts."""

from shortlist_engine.errors import InvalidInput

K = 10_000
HISTORY = 10_000
ID_LIST = 50_000  # candidates, allow list, deny list
EXPLAINED_ITEMS = 1_000
BATCH_REQUESTS = 1_000
BATCH_ROWS = 10_000
ID_LENGTH = 512
TEXT_LENGTH = 65_536
ATTRIBUTES = 1_000
STRUCT_BYTES = 262_144  # a filter, parameters, context or inline attributes
BATCH_ITEMS = 100_000
FILTER_TERMS = 10_000
FILTER_DEPTH = 16
PAGED_ITEMS = 10_000
PAGE_ROWS = 50  # slates in one page
SEARCH_LENGTH = 500  # characters
ROW_BYTES = 4_194_304  # of one line or entry of a file
UNPACKED_RATIO = 250  # of a compressed file, once it has given 32 MB


def check(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidInput(f"{what} is {size:,}, over the limit of {limit:,}")
