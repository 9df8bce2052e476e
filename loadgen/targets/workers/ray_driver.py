"""The process that speaks to Ray, for `on_ray.py`. Each worker is the child of an actor on its node."""

import math
import os
import shutil
import signal
import socket
import sys
import threading
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import Any, NoReturn
from unittest import mock

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ....errors import NpubenchError, cause_of
from . import child
from .messages import Failure
from .options import OWN_CLUSTER

_CARDS = ("NPU", "GPU")  # Ray's names
_SMALLEST_OBJECT_STORE = 80 * 2**20
_PLACING_S, _ASKING_S, _LEAVING_S = 60, 2, 6


def start_own_cluster(folder: str) -> Any:
    """The process needs `own_cluster_environment`."""
    # Even with both switched off, Ray starts the dashboard's process for its usage reports, and that asks
    # the clouds' metadata services where it is. No option prevents it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        return ray.init(
            OWN_CLUSTER,
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=_SMALLEST_OBJECT_STORE,
            _temp_dir=folder,
        )


class Driver:
    def __init__(self) -> None:
        self.folder = ""
        self._actors: list[Any] = []

    def join(self, address: str, takes_cards: bool, folder: str) -> tuple[int, int]:
        """Gives how many nodes and cores the workers can have."""
        self.folder = folder
        if address == OWN_CLUSTER:
            start_own_cluster(folder)
        else:
            _check_listens(address)
            ray.init(address, log_to_driver=False)
        ray.cloudpickle.register_pickle_by_value(child)
        nodes = sorted((node for node in ray.nodes() if node["Alive"]), key=_order_of)
        self._card = next((name for name in _CARDS if takes_cards and _having(nodes, name)), None)
        # A head that is to do no work has no CPU.
        self._nodes = _having(nodes, self._card or "CPU") or nodes
        return len(self._nodes), int(sum(node["Resources"].get("CPU", 1) for node in self._nodes))

    def start(self, count: int) -> list[dict[str, Any]]:
        places = list(islice(cycle(self._nodes), count))
        sharing = Counter(node["NodeID"] for node in places)
        actor = ray.remote(child.Child)
        for node in places:
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            cards = self._share_of_cards(node, sharing[node["NodeID"]])
            placed = actor.options(num_cpus=0, scheduling_strategy=strategy, **cards)
            self._actors.append(placed.remote(node["NodeManagerAddress"], [], keeps_output=True))
        greetings = [each.greeting.remote() for each in self._actors]
        if waiting := ray.wait(greetings, num_returns=count, timeout=_PLACING_S)[1]:
            host = places[greetings.index(waiting[0])]["NodeManagerHostname"]
            why = "; another job may hold its cards" if self._card else ""
            raise NpubenchError(f"no worker had started on {host} after {_PLACING_S} s{why}")
        return list(ray.get(greetings))

    def _share_of_cards(self, node: dict[str, Any], workers: int) -> dict[str, Any]:
        """Ray shows a worker only the cards that it reserves, numbered from 0."""
        if not self._card:
            return {}
        cards = int(node["Resources"][self._card])
        share = cards // workers or 100 // math.ceil(workers / cards) / 100  # several then use one card
        return {"num_gpus": share} if self._card == "GPU" else {"resources": {self._card: share}}

    def brief(self, briefing: bytes) -> None:
        ray.get([each.brief.remote(briefing) for each in self._actors])

    def ending(self, worker: int) -> Any:
        return ray.get(self._actors[worker].ending.remote(), timeout=_ASKING_S)

    def end(self) -> list[bytes]:
        """Gives the last of what each one printed."""
        actors, self._actors = self._actors, []
        endings = [each.end.remote() for each in actors]
        ray.wait(endings, num_returns=len(endings), timeout=_ASKING_S)
        outputs = []
        for actor, ending in zip(actors, endings, strict=True):
            with suppress(ray.exceptions.RayError):  # its node is gone
                outputs.append(ray.get(ending, timeout=0))
            ray.kill(actor)
        return outputs


def _order_of(node: dict[str, Any]) -> tuple[str, str, bool]:
    is_head = "node:__internal_head__" in node["Resources"]
    return node["NodeManagerHostname"], node["NodeManagerAddress"], not is_head


def _having(nodes: list[dict[str, Any]], resource: str) -> list[dict[str, Any]]:
    return [node for node in nodes if node["Resources"].get(resource)]


def _check_listens(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        if host:
            socket.create_connection((host.strip("[]"), int(port)), 10).close()
    except (OSError, OverflowError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else "there is no such port"
        raise NpubenchError(f"cannot connect: {cause}") from None


def main(descriptor: int) -> NoReturn:
    connection, driver = Connection(descriptor), Driver()
    threading.Thread(target=_leave_with_stdin, args=(driver,), daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            number, method, arguments = connection.recv()
            try:
                answer = getattr(driver, method)(*arguments)
            except NpubenchError as error:
                answer = Failure.of(error)
            except Exception as error:
                answer = Failure(" ".join(str(error).split())[:400].rstrip("."), NpubenchError)
            connection.send((number, answer))
    threading.Event().wait()
    raise AssertionError("the other thread ends the process")


def _leave_with_stdin(driver: Driver) -> None:
    """It closes when the coordinator has finished, or has been killed."""
    sys.stdin.buffer.read()
    leaving = threading.Thread(target=ray.shutdown, daemon=True)
    leaving.start()
    leaving.join(_LEAVING_S)
    shutil.rmtree(driver.folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
