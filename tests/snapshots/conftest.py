from tests.shelves import *  # noqa: F403
