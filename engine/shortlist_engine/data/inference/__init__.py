"""All that training infers about the data as a whole, in ways that strays cannot move.

Each question is put to a `Poll`, in which no user counts for more than an ordinary heavy one.
"""

from shortlist_engine.data.inference.dates import Period, first_seen, period, redated, time_scale
from shortlist_engine.data.inference.settling import has_catalogue, settle, with_usual_units

__all__ = [
    "Period",
    "first_seen",
    "has_catalogue",
    "period",
    "redated",
    "settle",
    "time_scale",
    "with_usual_units",
]
