import numpy as np
import pytest

from shortlist_engine.config import EventsConfig
from shortlist_engine.testing import dataset


@pytest.fixture(scope="session", params=[True, False], ids=["ordered", "unordered"])
def mixed(request):
    """Random events of two types, with attributes of items and of most users."""
    random = np.random.default_rng(0)
    events = [
        (f"u{user}", f"i{item}", random.choice(["view", "purchase"]))
        for user in range(60)
        for item in random.permutation(40)[: random.integers(1, 16)]
    ]
    items = {f"i{n}": {"tags": [f"t{n % 3}", f"t{n % 7}"], "price": n} for n in range(2, 44)}
    users = {f"u{n}": {"region": f"r{n % 4}", "age": n} for n in range(50)}
    return dataset(events, EventsConfig(ordered=request.param), items=items, users=users)
