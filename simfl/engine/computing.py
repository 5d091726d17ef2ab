"""A client's processor, and the time and energy that a job spends on it."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from simfl.devices.traces.rates import Rate
from simfl.engine.clock import INSTANT_S, Clock, call_off


class Computation:
    """Consecutive steps. `cost_s(n)` is what the first n take on the board, and `done` gets the number finished."""

    def __init__(
        self,
        env: Clock,
        speed: Rate,
        slowdown: float,
        steps: int,
        cost_s: Callable[[int], float],
        done: Callable[[int], None],
    ) -> None:
        self._env = env
        self._speed = speed
        self._slowdown = slowdown
        self._cost_s = cost_s
        self._done = done
        self.start_s = env.now
        self._plan(steps)

    def end_after_current_step(self) -> None:
        finished = self.cancel()
        is_between_steps = self._time_after(finished) >= self._env.now - INSTANT_S
        # In a pause that began between two steps, the next one has not started either.
        work_s = self._cost_s(finished) * self._slowdown
        is_between_steps |= self._speed.amount(self.start_s, self._env.now) <= work_s + INSTANT_S
        self._plan(finished if is_between_steps else finished + 1)

    def cancel(self) -> int:
        """Stop, and return the number of steps finished so far."""
        call_off(self._timer)
        return bisect_right(range(1, self._steps + 1), self._env.now + INSTANT_S, key=self._time_after)

    def _plan(self, steps: int) -> None:
        self._steps = steps
        self.end_s = self._time_after(steps)
        self._timer = self._env.call_at(self.end_s, partial(self._done, steps))

    def _time_after(self, steps: int) -> float:
        return self._speed.end_s(self.start_s, self._cost_s(steps) * self._slowdown) if steps else self.start_s


class Processor:
    """It does one computation at a time, for one job."""

    def __init__(self, env: Clock, speed: Rate, slowdown: float) -> None:
        self._env = env
        self._speed = speed
        self._slowdown = slowdown
        self._power_w = 0.0
        self.running: Computation | None = None
        self.spent_s = self.spent_j = 0.0
        self._owed_s = self._owed_j = 0.0
        self._waiting: list[Callable[[], object]] = []
        """What goes on once the arithmetic that is running has ended."""

    @property
    def is_behind(self) -> bool:
        """Whether it must catch up on arithmetic before the job's next action. Steps under way are not held up."""
        return bool(self._waiting or (self._owed_s and not self.running))

    def owe(self, cost_s: float, power_w: float) -> None:
        """Parts get the results of arithmetic at once, and its time passes before the job's next action."""
        self._owed_s += cost_s
        self._owed_j += cost_s * power_w

    def forgive(self) -> None:
        self._owed_s = self._owed_j = 0.0

    def after_catching_up(self, action: Callable[[], object]) -> None:
        if not self.is_behind:
            action()
            return
        self._waiting.append(action)
        if not self.running:
            owed_s, owed_j, self._owed_s, self._owed_j = self._owed_s, self._owed_j, 0.0, 0.0
            self.run(1, lambda steps: steps * owed_s, owed_j / owed_s, self._go_on)

    def run(self, steps: int, cost_s: Callable[[int], float], power_w: float, done: Callable[[int], None]) -> None:
        """`cost_s(n)` is the board's time for the first n steps, and `done` gets the number that were finished."""
        self._power_w = power_w
        finish = partial(self._finish, done)
        self.running = Computation(self._env, self._speed, self._slowdown, steps, cost_s, finish)

    def stop(self) -> int:
        """Charge for what is running, and return the number of its steps that are finished."""
        if not (computation := self.running):
            return 0
        self._charge()
        self._waiting.clear()
        return computation.cancel()

    def _finish(self, done: Callable[[int], None], steps: int) -> None:
        self._charge()
        done(steps)

    def _go_on(self, _steps: int) -> None:
        waiting, self._waiting = self._waiting, []
        for action in waiting:
            self.after_catching_up(action)

    def _charge(self) -> None:
        assert self.running
        spent_s, self.running = self._env.now - self.running.start_s, None
        self.spent_s += spent_s
        self.spent_j += spent_s * self._power_w
