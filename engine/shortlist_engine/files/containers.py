"""The files in a folder, an archive or object storage, unpacked and decoded a piece at a time."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

import chardet

from shortlist_engine import limits
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 1 << 22
_ALWAYS_UNPACKED = 1 << 25
_CODECS: dict[bytes, Callable[[BinaryIO], BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d[1\x17]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\(\xb5/\xfd": zstd.open,
}
_WORKBOOK = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NO_DATA = re.compile(r"(^|/)([._][^/=]*(/|$)|(readme|licen[cs]e|manifest)[^/]*$)|\.(md|pdf|crc)$|/$", re.I)
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp932", "gb18030", "cp949", "big5"),
    *(f"cp{page}" for page in range(1250, 1259)),
)


class Part(NamedTuple):
    pieces: Iterator[bytes]
    partition: dict[str, str]  # from folders named `column=value`
    path: Path | None  # if it lies on this machine as it is


def parts(location: str, options: ImportOptions, report: Report) -> Iterator[Part]:
    """Each file in turn. Read one before asking for the next."""
    if "://" not in location and not (path := Path(location)).is_dir():
        with path.open("rb") as stream:
            yield from _unpacked(stream, options, report, path if path.is_file() else None)
        return
    import fsspec

    if "://" in location and (location.startswith(("http", "ftp")) or location != report.source):
        raise report.error("expected the URL of object storage, with its keys in the environment")
    try:
        system, root = fsspec.url_to_fs(location if "://" in location else str(Path(location).resolve()))
        found = system.find(root := root.rstrip("/"), detail=True)
    except Exception as error:  # each kind of storage has errors of its own
        raise report.error(f"it cannot be reached: {str(error)[:200]}") from None
    sizes = {name[len(root) + 1 :]: file["size"] for name, file in found.items()}
    for name in [""] if "" in sizes else _chosen(sizes, options, report):
        with BufferedReader(system.open(f"{root}/{name}".rstrip("/"))) as stream:
            yield from _unpacked(stream, options, report, None)


def _chosen(sizes: dict[str, int], options: ImportOptions, report: Report) -> Iterator[str]:
    names = sorted(name for name, size in sizes.items() if size and not _NO_DATA.search(name))
    chosen = [name for name in names if fnmatch("/" + name, f"*/{options.part or '*'}")]
    if not chosen:
        raise report.error(f"found no file to read among: {', '.join(names[:20]) or '(none)'}")
    report.note("Read {}.", len(chosen) * (len(chosen) > 1), "files")
    for report.part in chosen:
        yield report.part
    report.part = ""


def _unpacked(
    stream: BufferedReader, options: ImportOptions, report: Report, path: Path | None
) -> Iterator[Part]:
    packed = unpacked = 0

    def pieces(file: BufferedIOBase) -> Iterator[bytes]:
        """A small file that unpacks to a huge one is refused while it is still small."""
        nonlocal packed, unpacked
        while piece := file.read(PIECE_BYTES):
            unpacked += len(piece)
            packed = max(packed, stream.tell() if stream.seekable() else unpacked)
            if unpacked > max(packed * limits.UNPACKED_RATIO, _ALWAYS_UNPACKED):
                raise report.error(f"it unpacks to over {limits.UNPACKED_RATIO} times its size; unpack it")
            yield piece

    def part(file: BufferedReader, path: Path | None) -> Part:
        folders = (name.partition("=") for name in report.part.split("/")[:-1] if "=" in name)
        partition = {key: unquote(text).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, text in folders}
        codec = next((opener for magic, opener in _CODECS.items() if re.match(magic, file.peek(8))), None)
        return Part(pieces(codec(file)), partition, None) if codec else Part(pieces(file), partition, path)

    if stream.peek(4).startswith(b"PK\x03\x04"):
        archive = ZipFile(stream)
        if _WORKBOOK.isdisjoint(archive.namelist()):
            for name in _chosen({f.filename: f.file_size for f in archive.infolist()}, options, report):
                yield part(BufferedReader(archive.open(name)), None)  # type: ignore[arg-type]
            return
        stream.seek(0)
    yield part(stream, path)


def decoded(pieces: Iterable[bytes], options: ImportOptions, report: Report) -> Iterator[str]:
    """Text. ASCII is part of every encoding but UTF-16, so the first piece that holds more decides."""
    encoding, decoder = options.encoding or "ascii", None
    try:
        for piece in filter(None, pieces):
            if decoder is None or (encoding == "ascii" and not options.encoding):
                encoding = options.encoding or _encoding(piece, report)
                b" ".decode(encoding, "ignore")  # refuses a codec that gives no text
                decoder = codecs.getincrementaldecoder(encoding)()
            report.encoding = encoding
            yield decoder.decode(piece)
        yield decoder.decode(b"", final=True) if decoder else ""
    except (LookupError, UnicodeError) as error:
        raise report.error(f"it cannot be read as text ({error}); pass the right --encoding") from None


def _encoding(piece: bytes, report: Report) -> str:
    guesses = chardet.detect_all(piece, True, max_bytes=len(piece), include_encodings=_ENCODINGS)
    # A lone `£` or `é` scores about alike in every code page, and then the commonest is the likeliest.
    best = max(guesses, key=lambda guess: guess["confidence"] + 0.005 * (guess["encoding"] == "Windows-1252"))
    encoding = (best["encoding"] or "utf-8").lower()
    if not encoding.startswith(("ascii", "utf")):
        report.note(f"The encoding {encoding} is a guess. If any text looks wrong, pass --encoding.")
    return encoding


def blocks(pieces: Iterable[str], report: Report) -> Iterator[tuple[int, str]]:
    """Whole lines, each block with the number of lines before it. No block ends inside quotes."""
    text, before = "", 0
    for piece in pieces:
        if len(text) >= PIECE_BYTES // 4 and piece:
            end = "\n" if "\n" in text else "\r"
            cut = at = text.rfind(end) + 1
            if len(text) - cut > limits.ROW_BYTES:
                raise report.error(f"line {before + text.count(end) + 1} is over {limits.ROW_BYTES:,} bytes")
            # An odd number of quotes is a cell that spans the cut or, if going back is no help, an inch mark.
            quotes = _quotes(text[:cut])
            while quotes % 2 and at > max(cut - 2 * limits.TEXT_LENGTH, 0):
                start = text.rfind(end, 0, at - 1) + 1
                quotes, at = quotes - _quotes(text[start:at]), start
            if cut := at if at and not quotes % 2 else cut:
                yield before, text[:cut]
                text, before = text[cut:], before + text.count(end, 0, cut)
        text += piece
    yield before, text


def _quotes(text: str) -> int:
    escaped = text.count('\\"') - text.count('\\""') if "\\" in text else 0
    return text.count('"') - escaped if '"' in text else 0
