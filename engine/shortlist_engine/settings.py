"""The base of all typed settings."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A pydantic model that refuses unknown names and non-finite numbers. Docstrings describe fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
