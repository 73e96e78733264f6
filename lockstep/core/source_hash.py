"""Hashes of source code, taken without importing it."""

import ast
import hashlib
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

OWN_PACKAGES = ("lockstep", "lockstep_spec", "scratch_impl", "keras_impl", "torch_impl")


@cache
def source_sha256(target: str) -> str | None:
    """Of the top-level module or package in a dotted name, and of the user's modules that its
    import statements lead to. None if there is none such."""
    modules = [target.partition(".")[0]]
    if find_spec(modules[0]) is None:
        return None
    digest = hashlib.sha256()
    for module in modules:  # which grows on the way
        for file in _files(module):
            source = file.read_bytes()
            digest.update(source)
            if module not in OWN_PACKAGES:
                modules += sorted(filter(_is_the_users, set(_imports(source)) - set(modules)))
    return digest.hexdigest()


def _files(module: str) -> list[Path]:
    if (found := find_spec(module)) is None:
        return []
    files = [
        file
        for folder in found.submodule_search_locations or []
        for file in sorted(Path(folder).rglob("*.py"))
        # Only an installed Lockstep has this folder, and the config is hashed anyway.
        if (module, file.parent.name) != ("lockstep", "conf")
    ]
    return list(filter(Path.is_file, files or [Path(found.origin or "")]))


def _imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # the worker that imports it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _is_the_users(module: str) -> bool:
    """Lockstep's own code is in every job's key, and libraries go by their versions."""
    if module in (*OWN_PACKAGES, *sys.stdlib_module_names, "__main__"):
        return False
    if (found := find_spec(module)) is None:
        return False
    place = Path(found.origin or next(iter(found.submodule_search_locations or [""])))
    return not any(map(place.is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))
