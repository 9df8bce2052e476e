from types import SimpleNamespace

from npubench.loadgen.engine import waits, watchdog
from npubench.native import process


def test_the_place_of_a_hang_is_in_none_of_our_layers(monkeypatch):
    """The watchdog may look while the main thread is in our signal handler, which calls `board`."""
    stack = [
        SimpleNamespace(f_code=code, f_globals={"__name__": module}, f_lineno=2)
        for code, module in ((process.board.__code__, process.__name__), (compile("", "f.py", "exec"), "f"))
    ]
    monkeypatch.setattr(watchdog, "main_stack", lambda: stack)
    assert waits._place() == ", and was at f.py, line 2"
