"""Every option of a run, gathered from the parts that own them."""

import os
import re
from collections.abc import Callable
from typing import Any

from ..errors import UsageError
from .loads.kinds import LOADS
from .options import values
from .options.length import Length
from .options.lists import Listing
from .options.option import Group, Option, options_of
from .rules.settings import Scenario
from .targets.kinds import TARGETS
from .trial.checks import Checks
from .trial.power import PowerOptions
from .trial.trial import AskedBounds, SettingsFiles, Trial


def _target(value: Any, name: str) -> str | Callable[..., Any]:
    """Several URLs become one text, joined by commas. One with credentials is refused here, unshown."""
    if callable(value):
        return value  # type: ignore[no-any-return]
    words = [values.text(each, name) for each in (value if isinstance(value, list | tuple) else [value])]
    if not words:
        raise UsageError(f"{name} is empty")
    if any(map(_looks_like_url, words)):
        from .targets.http.endpoint import parse_urls

        return ",".join(parse_urls(",".join(words)))
    if len(words) > 1:
        raise UsageError(f"only URLs or models can be several targets, and {words[1]!r} follows {words[0]!r}")
    return os.path.expanduser(words[0])


def _split_models(value: Any, name: str) -> list[Any]:
    """Several models are a sweep. Anything else is one target, whatever commas it has."""
    given = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return [value]
    words = [values.text(each, name) for each in given]
    if len(words) == 1 and "," in words[0] and not os.path.exists(words[0]):
        words = [word.strip() for word in words[0].split(",")]
    return words if len(words) > 1 and all(map(_is_model, words)) else [value]


def _is_model(word: str) -> bool:
    from ..device.models import BUILT_IN
    from ..device.serving.llm.config_file import names_a_config

    is_file = word.lower().endswith((".onnx", ".om", ".yaml", ".yml")) or names_a_config(word)
    return word in BUILT_IN or (is_file and not _looks_like_url(word))


def _looks_like_url(word: str) -> bool:
    """A URL without its scheme counts, so that it is not taken for `module:function`."""
    return "://" in word or bool(re.fullmatch(r"[^/]+:[0-9]+(/.*)?", word.strip()))


_scenario = values.choice({scenario.flag_word: scenario for scenario in Scenario})
_TARGET_HELP = (
    "resnet50 (the default), resnet18, bert-base, vit-base, model.onnx, model.om, file.py:function, "
    "package.module:function, an LLM server's http://host:port/v1 (or several), "
    "a language model's config.json or a server.yaml to simulate, "
    "or null for npubench's own floor. Several models make a sweep."
)

# Those spelled out here choose the parts, or say what to do with them.
_ALL = {
    "target": Option(Group.LOAD, "TARGET", _target, _TARGET_HELP, Listing(_split_models, changes_work=True)),
    "scenario": Option(
        Group.LOAD, "NAME", _scenario, "single-stream (the default), multi-stream, server or offline."
    ),
    **options_of(*reversed(LOADS), AskedBounds, Length),
    "repeat": Option(
        Group.LENGTH, "N", values.count(1, 1000), "Run each setting N times, and report medians (1)."
    ),
    "memory_budget": Option(
        Group.LOAD, "SIZE", values.size, "A sweep chooses among the points that take at most this much."
    ),
    **options_of(*reversed(TARGETS), Trial, SettingsFiles, PowerOptions, Checks),
}
OPTIONS = {name: option for group in Group for name, option in _ALL.items() if option.group is group}

NOT_FOR_PLANS = (
    *("mode", "scenario", "concurrency", "memory_budget", "replicas", "clock", "threads"),
    *("conf", "conf_model", "audit", "power", "power_cards", "workers", "ray"),
    *(name for name, each in OPTIONS.items() if each.group in (Group.ACCURACY, Group.CARDS, Group.FUNCTIONS)),
)
