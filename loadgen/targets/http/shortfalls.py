"""Replies that end properly, though the server did less than it was asked to."""

from ....native.log import FailureCause, Finish
from .failures import RequestError
from .pace import most_tokens_seen
from .reply import Reply

_SMALLEST_CONTEXT = 32
_USUAL_CONTEXT = 256


def was_prompt_cut(reply: Reply, least: int, greeting_tokens: int) -> bool:
    """`greeting_tokens` is what the server counted for the one word of first contact."""
    counted = reply.input_tokens
    if reply.cached_tokens > counted:  # so its count leaves them out
        counted += reply.cached_tokens
    # Some gateways give one small number for every prompt, which is no count.
    is_count = counted >= _USUAL_CONTEXT or (counted >= _SMALLEST_CONTEXT and counted > greeting_tokens)
    return is_count and counted < least


def stopped_early(reply: Reply, least: int) -> bool:
    """MindIE ends an aborted or failed request with the finish_reason "stop"."""
    if least < 2 or reply.finish is Finish.LENGTH or reply.called_tool:
        return False
    # Not every server counts the end mark, and text is only a rough count.
    return (reply.output_tokens + 1 if reply.output_tokens > 0 else 2 * most_tokens_seen(reply)) < least


def cut_prompt_error(counted: int, least: int) -> RequestError:
    what = f"the server cut a prompt of at least {least:,} tokens to {counted:,}"
    return RequestError(FailureCause.CUT_OFF, what, advice="raise its context length")


def early_stop_error(counted: int, least: int) -> RequestError:
    given = f"{counted:,}" if counted > 0 else "under half"
    return RequestError(
        FailureCause.CUT_OFF,
        f"the reply stopped after {given} of the {least:,} tokens that it had to have",
        advice="the server aborted it; if it does not obey ignore_eos, "
        """--extra-body '{"ignore_eos": null}' accepts any length""",
    )
