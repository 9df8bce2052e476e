"""The groups of figures. Each runs in its own process, so that its crash or its memory spoils no other."""

import contextlib
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Iterator
from importlib import import_module
from multiprocessing.connection import Connection

from .figure import Figure, UnavailableError

# Each is a module here with a `figures()` generator.
GROUPS = [
    "core",
    "drop_in",
    "compile",
    "allocator",
    "allocator_peaks",
    "operators",
    "whole_models",
    "published_servers",
    "host_tracing",
    "msprof",
    "run_timeline",
    "foreign_traces",
    "compare",
    "ab",
    "llm",
    "workers",
    "twin",
    "long_commands",
    "traffic",
    "simulated_server",
    "planning",
    "soak",
]
ON_REQUEST = {"ab"}  # it takes hours


def measure(group: str) -> Iterator[Figure]:
    """The group's rows as they come. If it stops early, the last one says why."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_figures, args=(f"{__package__}.{group}", sender))
    process.start()
    sender.close()
    try:
        with receiver, contextlib.suppress(EOFError):
            while True:
                yield receiver.recv()
    finally:
        process.join()
    if process.exitcode:
        yield Figure("Failed", f"its process ended with {process.exitcode}", met=False)


def _send_figures(module: str, sender: Connection) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    try:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["NPUBENCH_CACHE"] = cache
            for figure in import_module(module).figures():
                sender.send(figure)
    except UnavailableError as reason:
        sender.send(Figure("Not run", str(reason)))
    except KeyboardInterrupt:
        pass  # the parent has had it too
    except Exception as error:
        traceback.print_exc()
        sender.send(Figure("Failed", f"{type(error).__name__}: {error}".splitlines()[0][:100], met=False))
