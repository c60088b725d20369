"""Type names for arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# An array or a plain number: whatever broadcasts.
Values: TypeAlias = Any
