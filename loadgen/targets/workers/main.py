"""A worker's main loop: greets, takes its job, and answers the coordinator's calls."""

import atexit
import faulthandler
import hmac
import inspect
import json
import os
import pickle
import select
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle

from ...._version import VERSION
from ....native.relay import answer_pulses
from .messages import LINKS, TOKEN_BYTES, Briefing, Failure, build

_TOKEN_WAIT_S = 2


def main(greeting: int, address: str) -> NoReturn:
    faulthandler.enable(all_threads=False)
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, 0), family=family) as listener:
        with open(greeting, "w") as pipe:
            json.dump({"version": VERSION, "build": build(), "port": listener.getsockname()[1]}, pipe)
        try:
            with open(lifeline, "rb", closefd=False) as orders:
                briefing: Briefing = pickle.load(orders)
        except EOFError:
            os._exit(0)
        calls, pulses, samples = [_accept(listener, briefing.token, lifeline) for _ in LINKS]
    answer_pulses(pulses, lifeline)
    with suppress(OSError):  # a host may lack it, and need no file
        os.chdir(briefing.folder)
    with suppress(EOFError, OSError):
        _serve(Connection(calls.detach()), briefing.job, samples)
    os._exit(0)


def _accept(listener: socket.socket, token: bytes, lifeline: int) -> socket.socket:
    """Anyone may reach the port, and only the coordinator has the token."""
    while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
        link = listener.accept()[0]
        link.settimeout(_TOKEN_WAIT_S)
        with suppress(OSError):
            if hmac.compare_digest(link.recv(TOKEN_BYTES, socket.MSG_WAITALL), token):
                link.settimeout(None)
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return link
        link.close()
    os._exit(0)


def _serve(calls: Connection, job: bytes, samples: socket.socket) -> None:
    own, work, method = os.getpid(), None, ""
    while method != "close":
        number, method, arguments = calls.recv()
        rest: Any = ()
        try:
            if method == "begin":
                work, answer = pickle.loads(job).begin(samples), None
            elif inspect.isgenerator(answer := getattr(work, method)(*arguments)):
                rest, answer = answer, next(answer)
            message = cloudpickle.dumps((number, answer))
        except BaseException as error:
            message = cloudpickle.dumps((number, Failure.of(error)))
        if os.getpid() != own:  # a copy that the measured code forked
            return
        if method == "close":  # Python's own exit would wait for the measured code's threads
            atexit._run_exitfuncs()
        with suppress(Exception):  # the measured code may have closed or replaced it
            sys.stdout.flush()
        calls.send_bytes(message)
        for _ in rest:
            pass
