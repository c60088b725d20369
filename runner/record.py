"""A finished run as plain data: all that a run folder holds."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from runner.findings import Findings

# A larger input is not copied into the run folder; its path and checksum are kept instead.
MAX_COPY_BYTES = 100 * 10**6


@dataclass
class Record:
    findings: Findings
    # Every setting, resolved.
    config: dict[str, Any]
    # How and when it ran; this goes into the manifest.
    provenance: dict[str, Any]
    # The run's inputs, by the dotted key of the setting that holds their path.
    inputs: dict[str, "Attachment"] = field(default_factory=dict)


@dataclass(frozen=True)
class Attachment:
    name: str
    # None if it was too large to keep.
    content: bytes | pd.DataFrame | None
    original_path: str | None = None
