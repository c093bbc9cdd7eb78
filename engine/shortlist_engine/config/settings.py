"""The base of all typed settings, and how they are checked."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from shortlist_engine.errors import InvalidInput

_Model = TypeVar("_Model", bound=BaseModel)


class Settings(BaseModel):
    """A pydantic model that refuses unknown names and non-finite numbers. Docstrings describe fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def parse(model: type[_Model], values: Mapping[str, object], where: str) -> _Model:
    """Check settings, with an error that names each wrong one."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InvalidInput(f"{where}: {'; '.join(_fault(model, e) for e in error.errors()[:5])}") from None


def _fault(model: type[BaseModel], error: ErrorDetails) -> str:
    path = ".".join(str(part)[:80] for part in error["loc"])
    if error["type"] != "extra_forbidden":
        message = error["msg"].removeprefix("Value error, ")
        return f"{path}: {message}" if path else message
    # The schema, unlike the model, can be walked without regard to how each level is annotated.
    root = node = model.model_json_schema()
    for part in (*error["loc"][:-1], None):
        node = node.get("anyOf", [node])[0]
        node = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if part is not None:
            node = (
                node.get("properties", {}).get(part)
                or node.get("items")
                or node.get("additionalProperties")
                or {}
            )
    return f"unknown name {path!r}; valid: {', '.join(node.get('properties', ())) or 'none'}"
