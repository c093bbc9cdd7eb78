from shortlist_plugins.generators.covisits.generator import Covisits

__all__ = ["Covisits"]
