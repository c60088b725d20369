"""A finished run as plain data: all that a run folder holds."""

from dataclasses import dataclass, field
from typing import Any

from runner.data.attachment import Attachment
from runner.results.findings import Findings


@dataclass
class Record:
    findings: Findings
    # Every setting, resolved.
    config: dict[str, Any]
    # How and when it ran; this goes into the manifest.
    provenance: dict[str, Any]
    # The run's inputs, by the dotted key of the setting that holds their path.
    inputs: dict[str, Attachment] = field(default_factory=dict)
