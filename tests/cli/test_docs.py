"""Keeps the README, the manual and the help true: their links, commands, options, JSON keys and output."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer

from npubench.cli.main import app
from npubench.loadgen.flags import OPTIONS
from npubench.loadgen.options.option import flag

PROJECT = Path(__file__).parents[2]
README, DOCS = PROJECT / "README.md", PROJECT / "docs"
SOURCE = ("allocator", "cli", "device", "loadgen", "native", "profiler", "records")
BESIDE_THE_CODE = [
    page for name in (*SOURCE, "benchmarks", "tests") for page in sorted((PROJECT / name).rglob("README.md"))
]
PAGES = [README, PROJECT / "CHANGELOG.md", *sorted(DOCS.glob("*.md")), *BESIDE_THE_CODE]
FIRST_PAGES = ["getting-started.md", "run.md", "statistics.md"]
NPUBENCH = typer.main.get_command(app)
PAGES_OF_COMMAND = {name: [f"{name}.md"] for name in NPUBENCH.commands} | {
    "run": [
        "run.md",
        "traffic.md",
        "models.md",
        "llm.md",
        "accuracy.md",
        "coming-from.md",
        "sweeps.md",
        "capacity.md",
        "workers.md",
    ],
    "plan": ["capacity.md"],
    "report": ["sweeps.md"],
    "calibrate": ["simulator.md", "capacity.md", "llm.md", "run.md"],
    "compile": ["simulator.md"],
    "devices": ["models.md"],
}
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
# A command on a line of its own or in backticks. Two spaces start a remark.
COMMAND = re.compile(
    rf"(?:^[ #$]*(?:\w+=\S+ )?|`)npubench ((?:{'|'.join(NPUBENCH.commands)}|--\w+)\b.*?)(?=`|  | \||$)",
    re.MULTILINE,
)
# `$ npubench ...` and what follows it, for a model on the virtual clock, which repeats exactly.
SESSION = re.compile(
    r"^( *)\$ npubench (\S+ (?:resnet50|bert-base|base) .*)\n((?:(?!```| *\$)\1.*\n|\n)*)", re.MULTILINE
)


def read(path):
    return path.read_text(encoding="utf-8")


def manual(pages):
    return "\n".join(read(DOCS / page) for page in pages)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", read(page)))


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def flags_of(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("--")}


def mistake_in(line):
    """What is wrong with a command line, short of running it."""
    name, *arguments = shlex.split(line, comments=True)
    if name.startswith("--"):
        return None if name in flags_of(NPUBENCH) | {"--help"} else "no such option"
    command = NPUBENCH.commands[name]
    context = typer.Context(command, help_option_names=["--help"])
    try:
        given, _, _ = command.make_parser(context).parse_args(arguments)
        if name in ("run", "profile", "ab", "plan"):
            for option in (given.keys() & OPTIONS.keys()) - {"target"}:
                OPTIONS[option].read(given[option], flag(option))
    except Exception as error:
        return str(error)
    return None


def test_links_resolve():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(PROJECT)}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - {path for path, _ in links(README)} == set()


def test_the_manual_stays_short():
    """The first pages are ten minutes of reading."""
    assert len(manual(FIRST_PAGES).split()) <= 2_200
    assert len(manual(DOCS.glob("*.md")).split()) <= 20_000


def test_pages_that_the_source_names_exist():
    """A path starts from the root, or from the folder of the file that names it."""
    files = [
        file for name in SOURCE for kind in ("py", "[ch]") for file in (PROJECT / name).rglob(f"*.{kind}")
    ]
    named = {
        (file, name)
        for file in files
        for name in re.findall(r"docs/[\w-]+\.md|[\w./]*README\.md", read(file))
    }
    missing = [
        (file, name)
        for file, name in named
        if not (file.parent / name).exists() and not ("/" in name and (PROJECT / name).exists())
    ]
    assert named and missing == []


def test_every_command_that_is_shown_parses():
    texts = [read(path) for path in [*PAGES, *PROJECT.glob("examples/*.py"), PROJECT / "examples/run.yaml"]]
    texts += [NPUBENCH.help, *(command.epilog for command in NPUBENCH.commands.values())]
    lines = {line for text in texts for line in COMMAND.findall(text)}
    assert len(lines) > 80
    assert {line: mistake for line in lines if (mistake := mistake_in(line))} == {}


@pytest.mark.parametrize("line", ["run --qsp 5", "run --latency 15", "compare a b --metric", "--verison"])
def test_a_wrong_command_would_be_noticed(line):
    assert mistake_in(line)


@pytest.mark.parametrize("name", NPUBENCH.commands)
def test_a_commands_page_names_all_its_options(name):
    options = flags_of(NPUBENCH.commands[name])
    if name in ("profile", "ab", "plan"):
        options -= flags_of(NPUBENCH.commands["run"])
    assert options - flags_in(manual(PAGES_OF_COMMAND[name])) == set()


def test_the_options_in_tables_exist():
    ours = [page for page in DOCS.glob("*.md") if page.name != "coming-from.md"]
    cells = re.findall(r"^\| (`-[^|]*)\|", manual(ours), re.MULTILINE)
    cells += re.findall(r"^\|[^|]*\|([^|]*)\|$", read(DOCS / "coming-from.md"), re.MULTILINE)
    real = {
        name
        for command in NPUBENCH.commands.values()
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
    }
    assert flags_in(" ".join(cells)) - real == {
        "--dynamic_batch_size",
        "--dynamic_image_size",
        "--dynamic_dims",
    }


def test_the_pages_name_every_key_of_the_json(command):
    undocumented = {}
    for line, pages in {
        "run --qps 400 --latency 15ms --duration 2s --out run": ["run-folder.md"],
        "profile --from run": ["profile.md"],
        "allocator-stats run --capacity 1GiB": ["allocator-stats.md"],
        "trace-export run --slowest 1 -o trace.json": ["trace-export.md"],
        "ab null null --budget 1ms": ["ab.md", "compare.md"],
        "compare run run": ["compare.md"],
        "compile resnet50": ["simulator.md"],
    }.items():
        named = set(re.findall(r'(?<=[`"])\w+(?=[`"])', manual(pages)))
        if missing := json.loads(command(*line.split(), "--json").stdout).keys() - named:
            undocumented[line] = missing
    assert undocumented == {}


@pytest.mark.parametrize("page", [page for page in PAGES if SESSION.search(read(page))], ids=lambda p: p.name)
def test_the_output_that_is_shown_is_real(command, page):
    """A line of `...` stands for any others. Line breaks depend on the terminal, so only the words count."""
    for _, line, shown in SESSION.findall(read(page)):
        printed = command(*shlex.split(line)).stdout
        parts = (re.escape(" ".join(part.split())) for part in re.split(r"(?m)^ *\.\.\.$", shown))
        assert re.fullmatch(".*".join(parts), " ".join(printed.split())), printed


def test_the_readme_shows_what_make_demo_runs():
    assert f"npubench {SESSION.search(read(README))[2]}\n" in read(PROJECT / "Makefile")
