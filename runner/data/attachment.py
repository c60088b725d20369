"""An input as it was read, for the run folder to keep."""

from dataclasses import dataclass

import pandas as pd

# A larger input is not copied into the run folder; its path and checksum are kept instead.
MAX_COPY_BYTES = 100 * 10**6


@dataclass(frozen=True)
class Attachment:
    name: str
    # None if it was too large to keep.
    content: bytes | pd.DataFrame | None
    original_path: str | None = None
