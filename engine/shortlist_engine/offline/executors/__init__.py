"""Where training and export do their work: here, or on a Ray cluster. See docs/scaling.md."""

import os
from importlib.util import find_spec

from shortlist_engine.errors import NotReady
from shortlist_engine.offline.executors.local import Executor, Processes, Threads

__all__ = ["Executor", "Processes", "Threads", "cluster"]


def cluster(address: str) -> Executor:
    if not find_spec("ray"):
        raise NotReady("`ray` under [training] needs Ray; install Shortlist with the extra `ray`")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # before Ray is imported
    from shortlist_engine.offline.executors.on_ray import Cluster

    return Cluster(address)
