"""What every form of file offers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.findings import Finding
from lockstep.check.handwritten.network import Tensors
from lockstep.check.handwritten.probes import Probe

Function = Callable[[Probe], Tensors]


@dataclass
class Subject:
    form: str  # "plain", "keras" or "torch"
    declared: (
        ReferenceConfig | None
    )  # with PyTorch's conventions. None if nothing of it could be read
    read: ReferenceConfig | None  # with its framework's own
    functions: dict[str, Function] = field(default_factory=dict)
    rows: int | None = None
    not_checked: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # that needed no search
    notes: list[str] = field(default_factory=list)
