"""How messages show numbers and users' values."""


def counted(count: int, plural: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def quoted(value: object) -> str:
    """In quotes, and cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
