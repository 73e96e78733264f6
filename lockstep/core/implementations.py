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
    title: str  # the framework's name in a sentence
    order: int  # tables list the implementations in this order
    line: dict[str, Any]  # its color, width and dashes in charts
    conventions: dict[str, Any]  # by topic, what `mode=native` does: see results/conventions.py
    requires: list[str] = field(default_factory=list)  # the libraries that must be installed
    export_suffixes: list[str] = field(default_factory=list)  # of the files that `export` writes
    baseline: str | None = None  # what `bench` calls the loop of `mode=native`
    cuda: str | None = None  # the trainer class for device=cuda

    @property
    def package(self) -> str:
        return f"{self.name}_impl"

    @property
    def cuda_name(self) -> str:
        """Return the name of its runs on a GPU, which are compared with those on the CPU."""
        return f"{self.name}_cuda"


@cache
def implementations() -> dict[str, Implementation]:
    """Return Lockstep's own implementations by name, in their order."""
    import yaml  # here, so that `--help` stays quick

    found = []
    for name in (file.stem for file in (CONF / "impl").glob("*.yaml")):
        if (package := find_spec(f"{name}_impl")) and package.origin:
            text = Path(package.origin).with_name("implementation.yaml").read_text("utf-8")
            found.append(Implementation(name, **yaml.safe_load(text)))
    return {each.name: each for each in sorted(found, key=lambda each: each.order)}


def implementation_of(target: str) -> Implementation | None:
    """Return the implementation whose package holds this dotted name, if it is Lockstep's own."""
    package = target.partition(".")[0]
    return next((each for each in implementations().values() if each.package == package), None)


def needs_gpu(target: str) -> bool:
    return any(each.cuda == target for each in implementations().values())
