"""Writes a new plugin package."""

from shortlist_engine.cli.scaffold.package import Package, write_package

__all__ = ["Package", "write_package"]
