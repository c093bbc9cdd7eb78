"""Files in and out. See docs/importing.md.

`read_*` turn a path, or a pandas or Polars frame, into checked rows. `import_*` also store them.
"""

from shortlist_engine.files.attributes import read_attributes
from shortlist_engine.files.events import read_events
from shortlist_engine.files.importing import import_attributes, import_events, import_links
from shortlist_engine.files.links import read_links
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
    "read_attributes",
    "read_events",
    "read_links",
    "replacing",
    "write_csv",
]
