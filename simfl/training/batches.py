"""How a client's shard is cut into steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Batches:
    """Steps are numbered through all epochs. Each epoch ends with a short batch if need be."""

    shard_size: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.shard_size // self.batch_size)

    def count_by_size(self, first_step: int, stop_step: int) -> list[tuple[int, int]]:
        """(batch size, number of steps with it) for the steps from `first_step` up to `stop_step`."""
        per_epoch = self.steps_per_epoch
        last_size = self.shard_size - (per_epoch - 1) * self.batch_size
        epoch_ends = stop_step // per_epoch - first_step // per_epoch
        counts = [(self.batch_size, stop_step - first_step - epoch_ends), (last_size, epoch_ends)]
        return [(size, count) for size, count in counts if count]

    def samples(self, first_step: int, stop_step: int) -> int:
        return sum(size * count for size, count in self.count_by_size(first_step, stop_step))
