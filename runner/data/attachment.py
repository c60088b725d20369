"""An input as it was read, for the run folder to keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

# A larger file is read from its path, and not held in memory.
MAX_HELD_BYTES = 100 * 10**6


@dataclass(frozen=True)
class Attachment:
    name: str
    content: bytes | Path | pd.DataFrame
    # By name, the files that it was taken from: their content, or their checksum.
    sources: Mapping[str, bytes | Path | str] = field(default_factory=dict)
    # The keys of `data` that read it, if they are not those that read the source.
    settings: Mapping[str, Any] | None = None
