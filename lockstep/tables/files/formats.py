"""Detecting a file's format, including well-known formats that Lockstep does not read."""

import re
from typing import Literal

from lockstep.errors import BadInput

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

Format = Literal["workbook", "parquet", "json lines", "delimited"]


def detect_format(data: bytes, suffix: str, title: str) -> Format:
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
