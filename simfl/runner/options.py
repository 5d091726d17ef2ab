"""How the host does the work."""

from dataclasses import dataclass

from simfl.errors import InputError

DEFAULT_CHECKPOINT_EVERY_S = 30.0
DEFAULT_MEMORY_BUDGET = "2 GB"


@dataclass(frozen=True)
class Options:
    """None of these changes a result."""

    cores: int | None = None
    """None is all that the process may use."""
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S
    memory_budget: str = DEFAULT_MEMORY_BUDGET
    """For the weights that a run holds: versions in flight, buffers and clients' state."""

    cluster: str | None = None
    """The address of a Dask scheduler."""
    tensorboard: bool = False
    """Whether runs also write event files."""
    sensitivity: bool = False
    """Whether plans also work out what faster resources would gain."""

    @property
    def memory_budget_bytes(self) -> float:
        from simfl.scenario.units import SIZE  # Brings in pydantic, which --help can do without.

        return SIZE.parse(self.memory_budget)

    def __post_init__(self) -> None:
        if self.memory_budget_bytes < 0:
            raise InputError(f"the memory budget must be 0 or more, not {self.memory_budget}.")
        if self.cores is not None and self.cores < 1:
            raise InputError(f"the number of cores must be at least 1, not {self.cores}.")
        if not self.checkpoint_every_s >= 0:
            raise InputError(f"the time between checkpoints must be 0 or more, not {self.checkpoint_every_s}.")
