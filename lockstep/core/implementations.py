"""What Lockstep knows about each of its own implementations, without importing any of them.

The implementation NAME is the package `NAME_impl` and the file `conf/impl/NAME.yaml`, which
selects it. The package describes itself in `implementation.yaml`.
"""

from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


@dataclass(frozen=True)
class Implementation:
    """The contents of an `implementation.yaml`."""

    name: str
    order: int  # tables list the implementations in this order
    line: dict[str, Any]  # its color, width and dashes in charts
    # Where `mode=native` departs from Lockstep's formulas: by the topics of results/conventions.py,
    # and by the fields of `LayerConstants`, with which its saved models predict.
    conventions: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    requires: list[str] = field(default_factory=list)  # the libraries that must be installed
    export_suffixes: list[str] = field(default_factory=list)  # of the files that `export` writes
    baseline: str | None = None  # what `bench` calls the loop of `mode=native`
    cache_variable: str | None = None  # the environment variable for its folder of compiled code
    cuda_color: str | None = None  # of its line with device=cuda

    @property
    def package(self) -> str:
        return f"{self.name}_impl"


@cache
def implementations() -> dict[str, Implementation]:
    """Return Lockstep's own implementations by name, in their order."""
    found = []
    for name in (file.stem for file in (CONF / "impl").glob("*.yaml")):
        if (package := find_spec(f"{name}_impl")) and package.origin:
            fields = _read_yaml(Path(package.origin).with_name("implementation.yaml"))
            found.append(Implementation(name, **fields))
    return {each.name: each for each in sorted(found, key=lambda each: each.order)}


def implementation_of(target: str) -> Implementation | None:
    """Return the implementation whose package holds this dotted name, if it is Lockstep's own."""
    package = target.partition(".")[0]
    return next((each for each in implementations().values() if each.package == package), None)


@cache
def default_implementations() -> tuple[str, ...]:
    """Return the names of those that `impl=all` selects."""
    return tuple(_read_yaml(CONF / "impl" / "all.yaml")["defaults"])


def _read_yaml(file: Path) -> dict[str, Any]:
    import yaml  # here, so that `--help` stays quick

    return yaml.safe_load(file.read_text(encoding="utf-8"))
