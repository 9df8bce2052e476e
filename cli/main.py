"""The entry point. Errors are raised anywhere, printed here once, and become the exit code."""

import os
import sys
from functools import cache
from typing import Annotated, Any, NoReturn

import typer
from typer.completion import shell_complete

from .._version import VERSION
from ..errors import NpubenchError, Terminated, UsageError
from .commands import (
    ab,
    allocator_stats,
    calibrate,
    compare,
    compile,
    devices,
    plan,
    profile,
    report,
    run,
    trace_export,
)
from .commands.run_options import GroupedHelp
from .exiting import run_and_exit
from .failures import report_failure
from .output import prepare_streams
from .supervisor import supervise

_COMPLETE_VARIABLE = "_NPUBENCH_COMPLETE"

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("run", cls=GroupedHelp, epilog=run.EXAMPLES)(run.run)
app.command("profile", cls=profile.ProfileCommand, epilog=profile.EXAMPLES)(profile.profile)
app.command("calibrate", cls=GroupedHelp, epilog=calibrate.EXAMPLES)(calibrate.calibrate)
app.command("allocator-stats", cls=GroupedHelp, epilog=allocator_stats.EXAMPLES)(
    allocator_stats.allocator_stats
)
app.command("trace-export", cls=GroupedHelp, epilog=trace_export.EXAMPLES)(trace_export.trace_export)
app.command("ab", cls=GroupedHelp, epilog=ab.EXAMPLES)(ab.ab)
app.command("plan", cls=GroupedHelp, epilog=plan.EXAMPLES)(plan.plan)
app.command("compare", cls=GroupedHelp, epilog=compare.EXAMPLES)(compare.compare)
app.command("report", cls=GroupedHelp, epilog=report.EXAMPLES)(report.report)
app.command("compile", cls=GroupedHelp, epilog=compile.EXAMPLES)(compile.compile_model)
app.command("devices", cls=GroupedHelp, epilog=devices.EXAMPLES)(devices.devices)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"npubench {VERSION}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _npubench(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Benchmark and profile inference on Ascend NPUs, or on a simulated one.

    \b
    Examples:
      npubench run                            resnet50 on a simulated 310P3
      npubench run --qps 400 --latency 15ms   does it hold that load?
      npubench profile --qps 400              why were the slow ones slow?
      npubench allocator-stats dump.pickle    where did the memory go?
      npubench trace-export RUN -o t.json     a timeline for Perfetto
      npubench ab old.onnx new.onnx           did it get slower?
      npubench compare BASE NEW               the same, from stored runs
      npubench plan --qps 9e3 --latency 9ms   how many cards does that take?
      npubench compile bert-base --batch 1,8  predicted times, without a run
      npubench run --help                     every option
    """
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(UsageError.exit_code)


def main() -> NoReturn:
    prepare_streams()
    run_and_exit(_invoke_supervised)


def _invoke_supervised() -> int:
    try:
        supervise()
        return invoke(sys.argv[1:])
    except (KeyboardInterrupt, Terminated) as error:  # one that came while the processes were being forked
        return report_failure(error)


def invoke(arguments: list[str]) -> int:
    """Runs one command line and returns its exit code."""
    process = os.getpid()
    try:
        return _dispatch(arguments)
    except BaseException as error:
        if type(error) is SystemExit and os.getpid() != process:
            raise  # a child that the measured code forked is leaving
        return report_failure(error)


@cache
def _parser() -> Any:
    """Typer takes longer to build it than a short run lasts."""
    return typer.main.get_command(app)


def _dispatch(arguments: list[str]) -> int:
    """Runs the command without Typer's own handlers, which would choose other exit codes."""
    command = _parser()
    if instruction := os.environ.get(_COMPLETE_VARIABLE):  # a shell is asking what Tab should offer
        try:
            return shell_complete(command, {}, "npubench", _COMPLETE_VARIABLE, instruction)
        except SystemExit as answer:  # fish reads the exit code
            return int(answer.code or 0)
    try:
        try:
            context = command.make_context("npubench", arguments)
        except SystemExit as finished:
            if finished.code:
                raise
            return 0  # how --install-completion and --show-completion end
        with context:
            command.invoke(context)
    except typer.Exit as finished:
        return finished.exit_code
    except typer.TyperException as error:
        raise UsageError(_reworded(error)) from None
    except BrokenPipeError:
        pass  # --help into a pipe that was closed
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise NpubenchError(f"{place}{error.strerror or error}") from None
    return 0


def _reworded(error: typer.TyperException) -> str:
    if close := getattr(error, "possibilities", None):
        return f"there is no option {getattr(error, 'option_name', '')}; did you mean {close[0]}?"
    message = error.format_message().rstrip(".")
    return message[:1].lower() + message[1:]
