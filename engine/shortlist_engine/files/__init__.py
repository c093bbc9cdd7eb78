"""Files in and out. See docs/importing.md.

`import_*` store a path, or a pandas or Polars frame. `read_events` only gives its checked rows.
"""

from shortlist_engine.files.events import read_events
from shortlist_engine.files.importing import import_attributes, import_events, import_links
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report
from shortlist_engine.files.sources import Source
from shortlist_engine.files.writing import replacing, write_csv

__all__ = [
    "ImportOptions",
    "Report",
    "Source",
    "import_attributes",
    "import_events",
    "import_links",
    "read_events",
    "replacing",
    "write_csv",
]
