"""One job's transfers, and the bytes that they really move."""

from simpy import Environment, Event

from simfl.engine.events import JobRecord
from simfl.engine.fleet import Client
from simfl.engine.network import Transfer
from simfl.engine.sharing import SharedLink


class Traffic:
    def __init__(
        self, env: Environment, client: Client, record: JobRecord, ingress: SharedLink | None, egress: SharedLink | None
    ) -> None:
        self._env = env
        self._client = client
        self._record = record
        self._ingress, self._egress = ingress, egress
        self._transfers: dict[Event, tuple[Transfer, bool]] = {}

    def send(self, size_bytes: int, is_upload: bool) -> Event:
        done, client = self._env.event(), self._client

        def finish() -> None:
            del self._transfers[done]
            self._count(size_bytes, is_upload)
            done.succeed()

        rate, shared = (client.up, self._ingress) if is_upload else (client.down, self._egress)
        self._transfers[done] = Transfer(self._env, size_bytes, rate, client.latency_s, shared, finish), is_upload
        return done

    def cancel(self) -> None:
        for transfer, is_upload in self._transfers.values():
            self._count(transfer.cancel(), is_upload)
        self._transfers.clear()

    def _count(self, size_bytes: int, is_upload: bool) -> None:
        if is_upload:
            self._record.bytes_up += size_bytes
        else:
            self._record.bytes_down += size_bytes
