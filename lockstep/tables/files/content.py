"""Finding out what a user's file holds: its unpacked bytes and their format."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, NamedTuple

import pyarrow as pa

from lockstep.core.limits import MAX_BYTES, TooLarge, check_limit, check_running_total
from lockstep.core.text import join_truncated, quote_text
from lockstep.errors import BadInput, LockstepError, root_cause

# Chosen by a file's first bytes, since a browser may unpack a file and keep its suffix.
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, *JSON_LINES_SUFFIXES)

TWO_JSON_LINES = re.compile(rb'\s*\{ *"[^\n]*\}\s*\n\s*\{')
# Each format's suffixes, and a pattern for its first bytes if they are distinctive.
UNSUPPORTED = {
    "a JSON document": (".json .geojson", rb'(?s)\s*(\[\s*)?\{\s*"[^"]*"\s*:.*[\]}]\s*\Z'),
    "an ARFF file": (".arff", rb"(?i)(?:\s|%[^\n]*+)*+@relation\s"),
    "an HTML or XML document": (".html .htm .xml", rb"(?i)\s*<(\?xml|!doctype|html|table)\b"),
    "an SPSS file": (".sav .zsav .por", rb"\$FL[23]"),
    "a Stata file": (".dta", rb"<stata_dta>"),
    "a SAS file": (".sas7bdat .xpt", rb"HEADER RECORD\*{7}"),
    "an R data file": (".rds .rda .rdata", rb"RD[AX][23]\n"),
    "a MATLAB file": (".mat", rb"MATLAB \d\.\d MAT-file"),
    "a Feather or Arrow file": (".feather .arrow", rb"ARROW1\x00"),
    "an ORC file": (".orc", None),
    "an Avro file": (".avro", rb"Obj\x01"),
    "an HDF5 or NetCDF file": (".h5 .hdf5 .nc", rb"\x89HDF"),
    "a NumPy file": (".npy", rb"\x93NUMPY"),
    "a Python pickle": (".pkl .pickle .joblib", None),
    "an SQLite database": (".sqlite .sqlite3", rb"SQLite format 3\x00"),
    "an Access or dBase database": (".mdb .accdb .dbf", None),
    "a PDF document": (".pdf", rb"%PDF-"),
    "a tar archive": (".tar .tgz", rb"(?s).{257}ustar[ \x00]"),
    "a 7z or RAR archive": (".7z .rar", rb"7z\xbc\xaf|Rar!\x1a"),
}

ZIP = b"PK\x03\x04"
MAX_UNCHECKED_BYTES = 2**27  # A larger file is checked in chunks before it is held in memory.
CHUNK_BYTES = 2**20

Format = Literal["workbook", "parquet", "json lines", "delimited"]
SizeCheck = Callable[[Iterator[bytes], Format, str], None]  # takes the chunks, format and title


class Content(NamedTuple):
    data: bytes
    format: Format
    title: str  # the file's name, with the table's name in a zip archive
    sha256: str  # of the file as it is stored


def read_content(path: Path, check_size: SizeCheck) -> Content:
    """Read, hash and unpack the file. The hash is of the very bytes that are parsed."""
    name = path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name
    title, unpacked = path.name, f"When unpacked, {path.name}"

    def check(start: bytes, rest: Iterator[bytes]) -> None:
        if not any(re.match(signature, start) for signature in [*DECOMPRESSORS, ZIP]):
            with ignore_other_errors():
                suffix = ".parquet" if start.startswith(b"PAR1") else Path(name).suffix.lower()
                check_size(chain([start], rest), _detect_format(start, suffix, title), title)

    try:
        size = path.stat().st_size
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "not a file"
            raise BadInput(f"{path} is {kind}. Give the path of a table file.")
        check_limit(MAX_BYTES, size, title, "bytes")
        data = stored = _read_within_limits(lambda: path.open("rb"), title, check)
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror}.") from None

    is_workbook = Path(name).suffix.lower() in WORKBOOK_SUFFIXES
    with translate_parse_errors(title, "an archive"):
        if decompress := next((d for s, d in DECOMPRESSORS.items() if re.match(s, data)), None):
            if decompress is gzip.open:
                _check_gzip_size(stored, unpacked)
            data = _read_within_limits(lambda: decompress(io.BytesIO(stored)), unpacked, check)
        if data.startswith(ZIP) and not is_workbook:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                name = _find_table(archive, title)
                title += f", file {quote_text(name, 100)}"
                check_running_total(MAX_BYTES, archive.getinfo(name).file_size, unpacked, "bytes")
                data = _read_within_limits(partial(archive.open, name), unpacked, check)
    sha256 = hashlib.sha256(stored).hexdigest()
    if not data:
        raise BadInput(f"{title} is empty.")
    return Content(data, _detect_format(data, Path(name).suffix.lower(), title), title, sha256)


def _detect_format(data: bytes, suffix: str, title: str) -> Format:
    """Return the file's format, or raise if it is a known format that is not supported."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    if suffix in JSON_LINES_SUFFIXES or TWO_JSON_LINES.match(data):
        return "json lines"
    for name, (suffixes, signature) in UNSUPPORTED.items():
        if suffix in suffixes.split() or (signature and re.match(signature, data)):
            raise BadInput(
                f"{title} is {name}, which Lockstep does not read. Save the table as CSV, "
                "Parquet, JSON Lines or a workbook, or pass it to lockstep.run as a DataFrame."
            )
    if suffix in PARQUET_SUFFIXES or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return "parquet"
    return "workbook" if suffix in WORKBOOK_SUFFIXES else "delimited"


@contextmanager
def translate_parse_errors(title: str, kind: str) -> Iterator[None]:
    """Turn any error that a library raises for a damaged file into a `BadInput`."""
    try:
        yield
    except (LockstepError, MemoryError):
        raise
    except BaseException as error:
        # A panic in a Rust library is not an `Exception`, and its class can't be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = quote_text(root_cause(error) or type(error).__name__, 120)
        raise BadInput(
            f"Can't read {title} as {kind}: {cause}. It may be damaged, incomplete or protected "
            "by a password. Save or download it again."
        ) from None


@contextmanager
def ignore_other_errors() -> Iterator[None]:
    """Let only `TooLarge` through. Reading the whole file will explain any other bad input."""
    try:
        yield
    except BadInput as error:
        if isinstance(error, TooLarge):
            raise


def _check_gzip_size(data: bytes, title: str) -> None:
    """Raise if the file declares too large a size, which saves the seconds of unpacking it.

    A file that was cut short ends in a random size, so its beginning has to bear the size out.
    """
    if (declared := int.from_bytes(data[-4:], "little")) > MAX_BYTES and len(data) > CHUNK_BYTES:
        packed = io.BytesIO(data)
        with gzip.open(packed) as file:
            ratio = len(file.read(16 * CHUNK_BYTES)) / packed.tell()
        if 1.1 * ratio * len(data) > MAX_BYTES:
            check_running_total(MAX_BYTES, declared, title, "bytes")


def _read_within_limits(
    open_file: Callable[[], Any], title: str, check: Callable[[bytes, Iterator[bytes]], None]
) -> bytes:
    """Return a stream's bytes. A large one is read twice, and first only counted and checked."""
    with open_file() as file:
        chunks = _read_chunks(file, title)
        start = _join(chunks, MAX_UNCHECKED_BYTES)
        if len(start) <= MAX_UNCHECKED_BYTES:
            return start
        check(start, chunks)
        deque(chunks, maxlen=0)
    del start
    with open_file() as file:
        return _join(_read_chunks(file, title), MAX_BYTES)


def _read_chunks(file: IO[bytes], title: str) -> Iterator[bytes]:
    """Yield the bytes, and raise once they pass MAX_BYTES, since a declared size may be wrong."""
    size = 0
    while chunk := file.read(CHUNK_BYTES):
        check_running_total(MAX_BYTES, size := size + len(chunk), title, "bytes")
        yield chunk


def _join(chunks: Iterator[bytes], limit: int) -> bytes:
    """Join chunks until there are no more, or until they have more than `limit` bytes."""
    data = io.BytesIO()
    while data.tell() <= limit and (chunk := next(chunks, b"")):
        data.write(chunk)
    return data.getvalue()


def _find_table(archive: zipfile.ZipFile, title: str) -> str:
    """Return the name of the archive's only file, or its only file with a table's suffix."""
    files = [info.filename for info in archive.infolist() if not info.is_dir()]
    names = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    if "xl/workbook.xml" in names:
        raise BadInput(f"{title} is an Excel workbook. Give it a name that ends in .xlsx.")
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES)] or names
    if len(tables) != 1:
        held = join_truncated([quote_text(name) for name in tables]) or "no file"
        raise BadInput(f"{title} is a zip archive that holds {held}. Unpack it, and use one table.")
    return tables[0]
