"""Training and export on Ray, with the same code as on one machine. See docs/scaling.md."""

import os
from importlib.util import find_spec

from shortlist_engine.errors import NotReady

if not find_spec("ray"):
    raise NotReady("`ray` under [training] needs Ray; install Shortlist with the extra `ray`")

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # before any module here imports Ray
