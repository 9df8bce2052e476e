"""Imports npubench once, and then is the command in a fresh fork for each request on standard input.

A request is JSON with three descriptors: standard output, standard error, and a pipe that gets the fork's
process id and then its exit code. The fork leads a session, and runs the request's `prelude` first.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import sys
import threading

import npubench
from npubench.cli.main import _parser, main

LAYERS = ("cli", "device", "loadgen", "profiler", "records")
LIBRARIES = (
    "onnx",
    "rich.console",
    "matplotlib.backends.backend_svg",
)  # not ONNX Runtime: it starts a thread


def import_everything():
    names = list(LIBRARIES)
    for layer in LAYERS:
        found = pkgutil.walk_packages([f"{npubench.__path__[0]}/{layer}"], f"npubench.{layer}.")
        names += [each.name for each in found if ".mlperf." not in each.name]
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    _parser().commands["run"].make_context("run", ["null"])  # the first parse imports much
    gc.freeze()


def become_command(request, stdout, stderr):
    os.setsid()
    for source, descriptor in ((os.open(os.devnull, os.O_RDONLY), 0), (stdout, 1), (stderr, 2)):
        os.dup2(source, descriptor)
        os.close(source)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the tests may run under nohup
        signal.signal(number, signal.SIG_DFL)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]
    try:
        exec(request["prelude"], {})
        main()
    except SystemExit as end:  # Python's exit without its teardown, which would copy every page
        threading._shutdown()
        atexit._run_exitfuncs()
        ctypes.CDLL(None).exit(end.code)


import_everything()
requests = socket.socket(fileno=os.dup(0))
while (message := socket.recv_fds(requests, 1 << 17, 3))[0]:
    stdout, stderr, status = message[1]
    if os.fork() == 0:
        requests.close()
        if (command := os.fork()) == 0:
            os.close(status)
            become_command(json.loads(message[0]), stdout, stderr)
        os.write(status, b"%d\n" % command)
        os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)
    for descriptor in message[1]:
        os.close(descriptor)
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
