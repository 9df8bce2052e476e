"""The client's modules import httptools, so this is checked before they are imported."""

from ....errors import MissingExtraError


def check_httptools() -> None:
    try:
        import httptools
    except ImportError:
        raise MissingExtraError("measuring an LLM server", "llm") from None
    if not hasattr(httptools.HttpResponseParser, "set_dangerous_leniencies"):
        raise MissingExtraError("httptools is too old, so measuring a server", "llm")
