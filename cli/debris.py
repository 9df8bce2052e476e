"""A signal's exception is raised wherever the main thread happens to be. This deals with the awkward places.

In a finalizer, Python would print it and go on. In a constructor, it leaves half an object, whose own
finalizer then fails with a traceback that means nothing to the user.
"""

import os
import sys

from ..errors import Terminated
from ..loadgen.engine import watchdog
from ..native.process import board


def catch_debris() -> None:
    usual, state = sys.unraisablehook, board()  # the hook outlives this module's names at exit

    def on_unraisable(event: "sys.UnraisableHookArgs") -> None:
        if not state.signal:
            usual(event)
        elif not state.has_finished and isinstance(event.exc_value, KeyboardInterrupt | Terminated):
            watchdog.interrupt_again()

    def leave_to_child() -> None:
        if sys.unraisablehook is on_unraisable:
            sys.unraisablehook = usual

    sys.unraisablehook = on_unraisable
    os.register_at_fork(after_in_child=leave_to_child)
