"""Monte Carlo curve fitting, the bootstrap and Monte Carlo simulation from a short YAML file."""

from typing import TYPE_CHECKING, Any

from runner.errors import InputError

if TYPE_CHECKING:
    from runner.api import Result, load, run

__version__ = "0.2.0"
__all__ = ["InputError", "Result", "load", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for NumPy and pandas.
    if name in __all__:
        from runner import api

        return getattr(api, name)
    raise AttributeError(f"module 'runner' has no attribute '{name}'")
