"""A discrete-event simulator for asynchronous federated learning on edge devices."""

from typing import TYPE_CHECKING, Any

from simfl.errors import InputError, RunError

if TYPE_CHECKING:
    from simfl.runner.api import Results, plan, run

__version__ = "0.2.0"
__all__ = ["InputError", "Results", "RunError", "plan", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `simfl --help` and the workers start quickly.
    if name in __all__:
        from simfl.runner import api

        return getattr(api, name)
    raise AttributeError(f"module 'simfl' has no attribute {name!r}")
