"""The cards of this machine, or why there are none, and the chips that can be simulated."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from ...device.ascend.survey import Card, Survey
from ...device.sim.chips import DEFAULT_CHIP, Chip
from ...units import format_size
from .layout import labelled
from .text import printable

_CARD_ROW = "  {:<14}{:<18}{:>10}{:>11}"
_CHIP_ROW = "  {:<14}{:>5}{:>13}{:>10}{:>12}  {}"


class DevicesView:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        survey = self._survey
        yield Text()
        yield Text.assemble((" Ascend cards", "bold"), ("  SIMULATED" * survey.simulated, "bold yellow"))
        if survey.cards:
            yield Text(_CARD_ROW.format("--device", "Chip", "Memory", "Free"), "dim")
            yield from map(_card_row, survey.cards)
            yield Text()
        yield labelled([(Text(label, "dim"), Text(printable(text))) for label, text in _facts(survey)])
        yield Text()
        yield Text.assemble((" Simulated chips", "bold"), f" (the default is sim:{DEFAULT_CHIP})")
        yield Text(
            _CHIP_ROW.format("--device", "Cores", "fp16 TFLOPS", "Memory", "Bandwidth", "Costs"), "dim"
        )
        yield from map(_chip_row, survey.chips)


def _facts(survey: Survey) -> list[tuple[str, str]]:
    facts = [("None", str(survey.problem))] if survey.problem else []
    facts += [(f"Card {card.id}", card.error) for card in survey.cards if card.error]
    if cann := survey.cann:
        facts += [
            ("CANN", f"{cann['version'] or 'an unknown version'} in {cann['path']}"),
            ("Driver", cann["driver_version"] or "no version found"),
            ("atc", cann["atc"] or "not found, so only .om files can run"),
        ]
    return facts


def _card_row(card: Card) -> Text:
    sizes = ["?" if size is None else format_size(size) for size in (card.memory_bytes, card.free_bytes)]
    row = _CARD_ROW.format(f"ascend:{card.id}", printable(card.chip or "?"), *sizes)
    return Text.assemble(row, ("  cannot be opened" if card.error else "", "red"))


def _chip_row(chip: Chip) -> Text:
    return Text(
        _CHIP_ROW.format(
            f"sim:{chip.name}",
            chip.cube_cores,
            f"{chip.fp16_flops_per_second / 1e12:,.0f}",
            format_size(chip.memory_bytes),
            f"{chip.memory_bytes_per_second / 1e9:,.0f} GB/s",
            "calibrated" if chip.accuracy else "uncalibrated",
        )
    )
