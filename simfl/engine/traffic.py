"""One job's transfers, and the bytes that they really move."""

from simpy import Environment, Event

from simfl.engine.events import JobRecord
from simfl.engine.fleet import Client
from simfl.engine.network import Transfer
from simfl.engine.routes import Routes


class Traffic:
    def __init__(self, env: Environment, client: Client, record: JobRecord, routes: Routes) -> None:
        self._env = env
        self._client = client
        self._record = record
        self._routes = routes
        self._transfers: dict[Event, tuple[Transfer, bool]] = {}

    def send(self, size_bytes: int, is_upload: bool) -> Event:
        done, client = self._env.event(), self._client

        def finish() -> None:
            del self._transfers[done]
            self._count(size_bytes, is_upload)
            done.succeed()

        rate, window = (client.up, client.up_window) if is_upload else (client.down, client.down_window)
        route = self._routes.of(client.network, is_upload)
        transfer = Transfer(self._env, size_bytes, rate, client.latency_s, route, finish, window)
        self._transfers[done] = transfer, is_upload
        if client.radio:
            client.radio.begin_transfer(self._env.now)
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
        if self._client.radio:
            self._client.radio.end_transfer(self._env.now, size_bytes, is_upload)
