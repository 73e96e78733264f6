"""Hashes of source code, taken without importing it."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

OWN_PACKAGES = ("lockstep", "lockstep_spec", "scratch_impl", "keras_impl", "torch_impl")


@cache
def source_sha256(target: str) -> str | None:
    """Of the top-level module or package in a dotted name, or None if there is none such."""
    found = find_spec(target.partition(".")[0])
    if found is None:
        return None
    folders = found.submodule_search_locations or []
    files = [
        file
        for folder in folders
        for file in sorted(Path(folder).rglob("*.py"))
        if file.parent.name != "conf"  # only an installed package has it, and the config is hashed
    ] or [Path(found.origin or "")]
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        digest.update(file.read_bytes())
    return digest.hexdigest()
