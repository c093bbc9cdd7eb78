from tests.repositories import *  # noqa: F403
