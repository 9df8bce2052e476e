"""How to give npubench, AIPerf and guidellm the same load, and read what each reports for every request."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from npubench.records.events import read_records

from .figure import UnavailableError

PEERS = Path.home() / ".cache" / "npubench-benchmarks"
STREAMS = 256
MODEL = "scripted"

# The peers may reach nothing but the scripted server. One worker is AIPerf's own choice on two cores, and
# spares guidellm the CPU time of nine more.
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HOME": "hub-home",
    "HF_HUB_CACHE": "hub-home/hub",
    "no_proxy": "*",
    "GUIDELLM__MAX_WORKER_PROCESSES": "1",
}


class Reported(NamedTuple):
    number: int  # the server's, which it gave as the count of prompt tokens
    ttft_ns: float
    tpot_ns: float
    sent_ns: float = 0  # the part of its TTFT that passed before it was written


class Client(Protocol):
    name: str

    def prepare(self, folder: Path, url: str, requests: int, tokens: int) -> list[str]:
        """Writes its inputs, and returns the command to run in that folder."""

    def reported(self, folder: Path) -> Iterator[Reported]: ...


class Npubench:
    name = "npubench"

    def __init__(self, load: str = f"--concurrency {STREAMS}") -> None:
        self.load = load

    def prepare(self, folder: Path, url: str, requests: int, tokens: int) -> list[str]:
        _write_prompts(folder, "prompt", "max_tokens", tokens)
        options = f"{self.load} --min-queries {requests} --max-queries {requests} --warmup 0 --workers 1"
        program = str(Path(sys.executable).with_name("npubench"))
        return [program, "run", url, *options.split(), "--inputs", "prompts.jsonl", "--out", "run"]

    def reported(self, folder: Path) -> Iterator[Reported]:
        def rows(kind: str, *fields: str) -> Iterator[Any]:
            for chunk in read_records(folder / "run" / "events.bin", kind):
                yield from chunk[list(fields)].tolist()

        requests = {seq: rest for seq, *rest in rows("request", "seq", "input_tokens", "sent_ns")}
        for seq, first, latency, tokens in rows(
            "token_sample", "seq", "first_token_ns", "latency_ns", "tokens"
        ):
            number, sent_ns = requests[seq]
            yield Reported(number, first, (latency - first) / (tokens - 1), sent_ns)


class AIPerf:
    name = "AIPerf 0.13.0"

    def prepare(self, folder: Path, url: str, requests: int, tokens: int) -> list[str]:
        _write_prompts(folder, "text", "output_length", tokens)
        self._write_tokenizer(folder / ENVIRONMENT["HF_HUB_CACHE"] / f"models--{MODEL}")
        options = f"""--model {MODEL} --url {url.removesuffix("/v1")} --endpoint-type chat --streaming
            --concurrency {STREAMS} --request-count {requests} --workers-max 1 --use-server-token-count
            --input-file prompts.jsonl --custom-dataset-type single_turn
            --no-gpu-telemetry --no-server-metrics --ui-type none --artifact-dir run"""
        return [_installed("aiperf==0.13.0"), "profile", *options.split()]

    @staticmethod
    def _write_tokenizer(model: Path) -> None:
        """It loads one though the server counts the tokens, and offline it looks only in a hub cache."""
        revision = "0" * 40
        words = {"type": "WordLevel", "vocab": {"word": 0}, "unk_token": "word"}
        files = {
            "refs/main": revision,
            f"snapshots/{revision}/config.json": "{}",
            f"snapshots/{revision}/tokenizer.json": json.dumps({"added_tokens": [], "model": words}),
            f"snapshots/{revision}/tokenizer_config.json": '{"tokenizer_class": "PreTrainedTokenizerFast"}',
        }
        for name, text in files.items():
            (model / name).parent.mkdir(parents=True, exist_ok=True)
            (model / name).write_text(text)

    def reported(self, folder: Path) -> Iterator[Reported]:
        for line in (folder / "run" / "profile_export.jsonl").read_text().splitlines():
            metrics = {name: metric["value"] for name, metric in json.loads(line)["metrics"].items()}
            ttft_ms, tpot_ms = metrics["time_to_first_token"], metrics["inter_token_latency"]
            yield Reported(metrics["usage_prompt_tokens"], ttft_ms * 1e6, tpot_ms * 1e6)


class Guidellm:
    name = "guidellm 0.8.1"

    def prepare(self, folder: Path, url: str, requests: int, tokens: int) -> list[str]:
        _write_prompts(folder, "text", "output_tokens_count", tokens, count=requests)
        options = f"""--backend kind=openai_http,target={url.removesuffix("/v1")},model={MODEL}
            --profile kind=concurrent,streams={STREAMS} --constraint kind=max_requests,count={requests}
            --data kind=json_file,path=prompts.jsonl --output kind=json,path=run.json --disable-console"""
        return [_installed("guidellm==0.8.1", "torch==2.13.0"), "run", *options.split()]

    def reported(self, folder: Path) -> Iterator[Reported]:
        report = json.loads((folder / "run.json").read_text())
        for request in report["benchmarks"][0]["requests"]["successful"]:
            # Its time_per_output_token_ms counts the wait for the first token too.
            ttft_ms, tpot_ms = request["time_to_first_token_ms"], request["inter_token_latency_ms"]
            yield Reported(request["prompt_tokens"], ttft_ms * 1e6, tpot_ms * 1e6)


def _write_prompts(folder: Path, text_key: str, tokens_key: str, tokens: int, count: int = STREAMS) -> None:
    rows = ({text_key: f"{number}{' word' * 63}", tokens_key: tokens} for number in range(count))
    (folder / "prompts.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def _installed(package: str, *pins: str) -> str:
    """The package's command, in a virtual environment of its own that is made on first use."""
    name, version = package.split("==")
    home = PEERS / f"{name}-{version}"
    if not (home / "complete").exists():
        print(f"installing {package} in {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        install = [str(home / "bin" / "python"), "-m", "pip", "install", "--quiet", *pins, package]
        if subprocess.run(install, stdout=sys.stderr, check=False).returncode:
            raise UnavailableError(f"{package} did not install")
        (home / "complete").touch()
    return str(home / "bin" / name)
