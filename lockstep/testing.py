"""The `check` command as an assertion, for use in an autograder or in CI."""

from os import PathLike
from pathlib import Path
from types import ModuleType

from lockstep.check.check import SECONDS, check
from lockstep.check.report import Report
from lockstep.errors import BadInput

File = str | PathLike[str] | ModuleType


def assert_matches(
    file: File, port: File | None = None, *, conventions: bool = True, timeout: float = SECONDS
) -> Report:
    """Assert that `file` has no bug compared with the reference, or `port` compared with `file`.

    The assertion also fails if a file can't be run or a part of it can't be checked, and with
    `conventions=False` on any difference at all. Its message is the diagnosis.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    try:
        report = check(_path(file), None if port is None else _path(port), timeout)
    except BadInput as error:
        raise AssertionError(str(error)) from None
    if not report.passed or (report.findings and not conventions):
        raise AssertionError(str(report))
    return report


def _path(file: File) -> Path:
    return Path(file.__file__ or "") if isinstance(file, ModuleType) else Path(file)
