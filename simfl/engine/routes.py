"""Which shared links each transfer crosses."""

import math

from simpy import Environment

from simfl.engine.sharing import JointLinks, Route, SharedLink
from simfl.scenario.schema import Scenario


class Routes:
    """Links are divided together only if a transfer can cross two of them, since that costs more."""

    def __init__(self, env: Environment, scenario: Scenario) -> None:
        declared = scenario.networks or {}
        networks = {name: declared[name].bytes_per_s or math.inf for name in scenario.networks_in_use}
        server = {False: scenario.server.egress_bytes_per_s, True: scenario.server.ingress_bytes_per_s}
        self._routes: dict[tuple[str | None, bool], Route] = {}
        if networks and any(server.values()):
            joint = JointLinks(env, [*networks.values(), math.inf], [rate or math.inf for rate in server.values()])
            for place, name in enumerate([*networks, None]):
                for is_upload, rate in server.items():
                    if rate or name is not None:
                        self._routes[name, is_upload] = Route(joint, place, int(is_upload))
        else:
            for name, rate in networks.items():
                self._routes[name, False] = self._routes[name, True] = Route(SharedLink(env, rate))
            self._routes |= {(None, is_up): Route(SharedLink(env, rate)) for is_up, rate in server.items() if rate}

    def of(self, network: str | None, is_upload: bool) -> Route | None:
        return self._routes.get((network, is_upload))
