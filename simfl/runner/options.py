"""How the host does the work."""

from dataclasses import dataclass

from simfl.errors import InputError

DEFAULT_CHECKPOINT_EVERY_S = 30.0


@dataclass(frozen=True)
class Options:
    """None of these changes a result."""

    cores: int | None = None
    """None is all that the process may use."""
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S

    def __post_init__(self) -> None:
        if self.cores is not None and self.cores < 1:
            raise InputError(f"the number of cores must be at least 1, not {self.cores}.")
        if not self.checkpoint_every_s >= 0:
            raise InputError(f"the time between checkpoints must be 0 or more, not {self.checkpoint_every_s}.")
