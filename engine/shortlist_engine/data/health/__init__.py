"""The data health report: how events were read, and what looks wrong with them. It changes nothing."""

from shortlist_engine.data.health.report import Finding, Health, TypeCount

__all__ = ["Finding", "Health", "TypeCount"]
