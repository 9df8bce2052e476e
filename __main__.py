"""Where the command starts."""

import signal
from typing import NoReturn


def main() -> NoReturn:
    # Until the command heeds Ctrl-C there is nothing to save, and Python would print where it was importing.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from .cli.main import main as run_command

    run_command()


if __name__ == "__main__":
    main()
