"""A Document as one page, with no script and nothing to fetch."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ...._version import VERSION
from ..text import printable
from .charts import draw
from .document import SIMULATED, Document


def render_html(document: Document) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    drawn = [(section, [draw(chart) for chart in section.charts()]) for section in document.sections]
    sections = [(section, figures) for section, figures in drawn if section.tables or figures]
    return template.render(document=document, sections=sections, simulated=SIMULATED, version=VERSION) + "\n"


def _visible(value: object) -> object:
    return value if isinstance(value, Markup) else printable(str(value))
