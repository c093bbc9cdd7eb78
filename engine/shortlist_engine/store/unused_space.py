"""Zeroes the unused space in a SQLite file's pages. Run as a script, with the path and an offset.

`secure_delete` clears a row where it lies, but when SQLite rebalances a page it can leave copies of rows
between the page's cell pointers and its cells, and nothing short of rewriting the whole file clears
those. SQLite never reads that space: see "B-tree Pages" in its file format.

The caller holds the write lock, with an empty log. This is a process of its own because closing a file
drops every POSIX lock that the process holds on it, SQLite's too.
"""

import os
import struct
import sys

UNSUPPORTED = 3  # the exit code for a file whose b-tree pages cannot be told by their first byte
STEP = 128 << 20  # bytes in one run, so that writers get their turn in between

_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # by first byte: interior and leaf pages of indexes and tables
_MOST_PAGES = 2 << 24  # other pages start with a page number, whose first byte is 0 or 1 below this
_PAGES_A_READ = 256


def zero(path: str, first: int) -> int:
    with open(path, "r+b", buffering=0) as file:
        descriptor = file.fileno()
        page_size, auto_vacuum = struct.unpack(">16xH34xI", os.pread(descriptor, 56, 0))
        size = os.fstat(descriptor).st_size
        if auto_vacuum or page_size == 1 or size // page_size >= _MOST_PAGES:  # 1 stands for 65,536
            return UNSUPPORTED
        zeros = bytes(page_size)
        # The first page has another layout, and holds only the schema.
        for offset in range(max(first, page_size), min(size, first + STEP), page_size * _PAGES_A_READ):
            pages = os.pread(descriptor, page_size * _PAGES_A_READ, offset)
            for page in range(0, len(pages), page_size):
                kind, cells, content = struct.unpack_from(">B2xHH", pages, page)
                if kind not in _HEADER_SIZES:
                    continue
                start = _HEADER_SIZES[kind] + 2 * cells
                if start < content <= page_size and not pages.startswith(zeros[start:content], page + start):
                    os.pwrite(descriptor, zeros[start:content], offset + page + start)
        os.fsync(descriptor)
    return 0


if __name__ == "__main__":
    sys.exit(zero(sys.argv[1], int(sys.argv[2])))
