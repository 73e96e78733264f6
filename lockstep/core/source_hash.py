"""Hashing source code without importing it, to tell whether an earlier run can be reused."""

import ast
import hashlib
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from lockstep.core.implementations import implementations

# The parts of `lockstep/` that can't change a run or its verdict. They are left out of its hash,
# so that a sweep still resumes after they are edited.
NOT_HASHED = (
    "app/bench",
    "app/cli",
    "app/pipeline/drawing.py",
    "app/pipeline/exporting.py",
    "app/pipeline/predicting.py",
    "app/pipeline/printing.py",
    "app/pipeline/selection.py",
    "check",
    "conf",  # only an installed Lockstep has it, and the config is hashed anyway
    "reporting",
    "results/summary",
    "testing.py",
)


def own_packages() -> list[str]:
    return ["lockstep", "lockstep_spec", *(each.package for each in implementations().values())]


@cache
def source_sha256(target: str) -> str | None:
    """Hash the top-level module or package of a dotted name, and the user's modules it imports.

    Return None if there is no such module.
    """
    modules = [target.partition(".")[0]]
    if find_spec(modules[0]) is None:
        return None
    digest = hashlib.sha256()
    for module in modules:  # the list grows as imports are found
        for file in _source_files(module):
            source = file.read_bytes()
            digest.update(source)
            if module not in own_packages():
                new_modules = set(_imported_modules(source)) - set(modules)
                modules += sorted(filter(_is_user_module, new_modules))
    return digest.hexdigest()


def _source_files(module: str) -> list[Path]:
    """Return the files of a module or package that count towards its hash."""
    if (spec := find_spec(module)) is None:
        return []
    skipped = NOT_HASHED if module == "lockstep" else ()
    files = [
        file
        for folder in map(Path, spec.submodule_search_locations or [])
        for file in sorted(folder.rglob("*.py"))
        if not any(map(file.relative_to(folder).is_relative_to, skipped))
    ]
    return list(filter(Path.is_file, files or [Path(spec.origin or "")]))


def _imported_modules(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # the worker that imports it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _is_user_module(module: str) -> bool:
    """Return False for Lockstep, which every job key covers, and for installed libraries."""
    if module in (*own_packages(), *sys.stdlib_module_names, "__main__"):
        return False
    if (spec := find_spec(module)) is None:
        return False
    path = Path(spec.origin or next(iter(spec.submodule_search_locations or [""])))
    return not any(map(path.is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))
