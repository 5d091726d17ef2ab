"""The energy that no single job accounts for: radios, and boards between their jobs."""

import math

from simfl.engine.clock import INSTANT_S
from simfl.engine.events import JobRecord
from simfl.scenario.fleet import Radio

_MBIT_PER_BYTE = 8e-6


class RadioMeter:
    """One client's radio. Transfers that overlap form one active spell, which a tail follows."""

    __slots__ = ("_awake_j", "_awake_s", "_changed_s", "_radio", "_traffic_j", "_transfers")

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        self._transfers = 0
        self._changed_s: float | None = None
        """When the latest spell began or ended."""
        self._traffic_j = 0.0
        """What the bytes of the spell under way add."""
        self._awake_s = self._awake_j = 0.0

    def begin_transfer(self, now_s: float) -> None:
        if not self._transfers:
            tail_s = self._tail_s(now_s)
            self._charge(now_s, tail_s, tail_s * (self._radio.tail_w or 0.0))
        self._transfers += 1

    def end_transfer(self, now_s: float, size_bytes: int, is_upload: bool) -> None:
        radio = self._radio
        joules_per_mbit = radio.up_w_per_mbit_per_s if is_upload else radio.down_w_per_mbit_per_s
        self._traffic_j += size_bytes * _MBIT_PER_BYTE * (joules_per_mbit or 0.0)
        self._transfers -= 1
        if not self._transfers:
            spell_s = now_s - (self._changed_s or 0.0)
            spell_j = (radio.active_w or 0.0) * spell_s + self._traffic_j
            self._charge(now_s, spell_s, min(spell_j, radio.max_w * spell_s) if radio.max_w else spell_j)
            self._traffic_j = 0.0

    def above_idle_j(self, end_s: float) -> float:
        """Over a run that has ended, and with it every transfer."""
        tail_s = self._tail_s(end_s)
        awake_j = self._awake_j + tail_s * (self._radio.tail_w or 0.0)
        return awake_j - (self._awake_s + tail_s) * (self._radio.idle_w or 0.0)

    def _tail_s(self, now_s: float) -> float:
        return 0.0 if self._changed_s is None else min(now_s - self._changed_s, self._radio.tail_s or 0.0)

    def _charge(self, now_s: float, spent_s: float, spent_j: float) -> None:
        self._changed_s = now_s
        self._awake_s += spent_s
        self._awake_j += spent_j


class GroupMeter:
    """All of a group's clients. Idle time is what their jobs leave, so a client that is never used needs no object."""

    def __init__(self, count: int, idle_w: float | None, radio: Radio | None) -> None:
        self._count = count
        self._idle_w = idle_w
        self._radio = radio
        self._radios: list[RadioMeter] = []
        self._jobs_s = 0.0
        self._jobs_j: float | None = 0.0

    def add_radio(self) -> RadioMeter | None:
        if not self._radio:
            return None
        self._radios.append(RadioMeter(self._radio))
        return self._radios[-1]

    def add_job(self, record: JobRecord) -> None:
        self._jobs_s += (record.end_s or 0.0) - record.start_s
        self._jobs_j = None if self._jobs_j is None or record.energy_j is None else self._jobs_j + record.energy_j

    def radios_j(self, end_s: float) -> float:
        idle_w = (self._radio and self._radio.idle_w) or 0.0
        return idle_w * self._count * end_s + math.fsum(radio.above_idle_j(end_s) for radio in self._radios)

    def boards_j(self, end_s: float) -> float | None:
        """None if a power that it needs is unknown."""
        idle_s = max(0.0, self._count * end_s - self._jobs_s)
        if self._jobs_j is None or (self._idle_w is None and idle_s > INSTANT_S * self._count):
            return None
        return self._jobs_j + (self._idle_w or 0.0) * idle_s
