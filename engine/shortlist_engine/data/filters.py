"""The filter language: a JSON object in, a mask over the items out. See docs/api.md."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime

import numpy as np

from shortlist_engine import limits
from shortlist_engine.data.attributes import Attributes, Column
from shortlist_engine.data.records import RESERVED
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.kernels.arrays import Mask

_COMPARISONS: dict[str, Callable[[np.ndarray, float | str], Mask]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_OPERATORS = [*_COMPARISONS, "eq", "ne", "any", "all", "exists"]


def matching(attributes: Attributes, condition: object) -> Mask:
    """The rows that pass a filter."""
    limits.check("the number of terms in the filter", _terms(condition, 1), limits.FILTER_TERMS)
    return _match(attributes, condition)


def names_in(node: object) -> Iterator[str]:
    """Every key in a filter, and so every attribute that it reads."""
    if isinstance(node, Mapping):
        yield from node
    for child in node.values() if isinstance(node, Mapping) else node if isinstance(node, list) else ():
        yield from names_in(child)


def _terms(node: object, depth: int) -> int:
    limits.check("the depth of the filter", depth, limits.FILTER_DEPTH)
    if isinstance(node, Mapping):
        return 1 + sum(_terms(child, depth + 1) for child in node.values())
    return 1 + sum(_terms(child, depth + 1) for child in node) if isinstance(node, list) else 1


def _match(attributes: Attributes, condition: object) -> Mask:
    if not isinstance(condition, Mapping):
        raise InvalidInput('a filter is an object, such as {"price": {"lt": 20}}')
    mask = np.ones(attributes.size, bool)
    for name, wanted in condition.items():
        if name == "not":
            mask &= ~_match(attributes, wanted)
        elif name in ("and", "or"):
            if not isinstance(wanted, list):
                raise InvalidInput(f"filter: {name!r} takes a list of filters")
            joined = np.full(attributes.size, name == "and")
            for part in wanted:
                joined = (operator.and_ if name == "and" else operator.or_)(joined, _match(attributes, part))
            mask &= joined
        else:
            column = _column(attributes, name)
            for op, operand in (wanted if isinstance(wanted, Mapping) else {"any": wanted}).items():
                mask &= _test(name, column, op, operand)
    return mask


def _column(attributes: Attributes, name: str) -> Column:
    if name in attributes:
        return attributes[name]
    if name in RESERVED:
        return Column(RESERVED[name], np.full(attributes.size, np.nan))
    raise unknown("attribute in the filter:", name, attributes)


def _test(name: str, column: Column, op: str, operand: object) -> Mask:
    if op not in _OPERATORS:
        raise unknown(f"operator on {name!r} in the filter:", op, _OPERATORS)
    if op == "exists":
        if not isinstance(operand, bool):
            raise InvalidInput(f"filter: 'exists' on {name!r} takes true or false")
        return column.present() == operand
    if column.kind == "vector" or (op in _COMPARISONS and column.kind not in ("number", "date")):
        raise InvalidInput(f"filter: {name!r} is a {column.kind} attribute, which cannot take {op!r}")
    if op in _COMPARISONS:
        return _COMPARISONS[op](column.values, _typed(name, column, operand))
    wanted = {_typed(name, column, value) for value in (operand if isinstance(operand, list) else [operand])}
    if column.labelled:
        codes = column.labels.rows([str(label) for label in wanted])
        hits = column.values @ np.bincount(codes[codes >= 0], minlength=len(column.labels)).astype(np.float32)
    else:
        # An item that says nothing of a flag has not set it.
        values = np.nan_to_num(column.values) if column.kind == "boolean" else column.values
        hits = np.isin(values, list(wanted))
    return hits == len(wanted) if op == "all" else hits == 0 if op == "ne" else hits > 0


def _typed(name: str, column: Column, value: object) -> float | str:
    if column.labelled and isinstance(value, str):
        return value
    if column.kind == "boolean" and isinstance(value, bool):
        return float(value)
    if (
        column.kind == "number"
        and isinstance(value, int | float)
        and not isinstance(value, bool)
        and math.isfinite(value)
    ):
        return value
    if column.kind == "date":
        try:
            moment = datetime.fromisoformat(str(value))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    takes = {"number": "a finite number", "boolean": "true or false", "date": "a date such as '2030-01-31'"}
    raise InvalidInput(
        f"filter: {name!r} is a {column.kind} attribute and takes {takes.get(column.kind, 'text')}, "
        f"not {repr(value)[:80]}"
    )
