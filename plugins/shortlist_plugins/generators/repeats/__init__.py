from shortlist_plugins.generators.repeats.generator import Repeats

__all__ = ["Repeats"]
