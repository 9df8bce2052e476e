"""The table of operator timings from real chips, $NPUBENCH_SAMPLES/timings/ops.csv, as kernels."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npubench.device.sim.costs.fitting import Measurement
from npubench.device.sim.costs.observed import Recorded, observed_kernel


@dataclass(frozen=True)
class Row:
    chip: str
    family: str  # the table's own grouping
    measurement: Measurement
    io_bytes: int
    flops: int
    is_test: bool


def read_rows(samples: Path) -> list[Row]:
    with open(samples / "timings" / "ops.csv", newline="", encoding="utf-8") as file:
        return [_row(cells) for cells in csv.DictReader(file)]


def _row(cells: dict[str, str]) -> Row:
    inputs = _tensors(cells["input_shapes"], cells["input_dtypes"], cells["input_formats"])
    given = _given(cells["attrs"])
    outputs = _tensors(cells["output_shapes"], cells["output_dtypes"], given.get("out_format", "ND"))
    type = "Attention" if cells["op_type"] in ("MHA", "GQA") else cells["op_type"]
    attributes = _attributes(cells["op_family"], given, inputs)
    # These time a whole PyTorch call. The 950PR's fastest are too short to hold four launches.
    if (cells["chip"], cells["op_family"]) == ("910B2", "conv"):
        attributes["converts_layouts"] = True
    kernel = observed_kernel(type, inputs, outputs, attributes)
    return Row(
        cells["chip"],
        cells["op_family"],
        Measurement(kernel, 1000 * float(cells["duration_us"])),
        int(cells["io_bytes"]),
        int(cells["cube_flops"]),
        cells["split"] == "test",
    )


def _tensors(shapes: str, dtypes: str, layouts: str) -> list[Recorded]:
    sizes = [tuple(int(size) for size in shape.split(",") if size) for shape in shapes.split(";")]
    padding = ["ND"] * len(sizes)
    named = layouts.replace("FracZ", "FRACTAL_Z").split(";") + padding
    return list(zip(sizes, dtypes.split(";"), named, strict=False))


def _given(text: str) -> dict[str, Any]:
    if text.startswith("{"):
        return dict(json.loads(text))
    return dict(pair.split("=") for pair in text.split(";") if pair)


def _attributes(family: str, given: dict[str, Any], inputs: list[Recorded]) -> dict[str, Any]:
    if family == "attention":  # batch, length, heads, head_dim
        (batch, _, heads, head_dim), kv_heads = inputs[0][0], inputs[1][0][2]
        causal = given["is_causal"]
        return {"batch": batch, "heads": heads, "kv_heads": kv_heads, "head_dim": head_dim, "causal": causal}
    if family.startswith("attention"):
        sizes = {key: int(given[key]) for key in ("batch", "heads", "kv_heads", "head_dim")}
        return {**sizes, "causal": family == "attention_prefill"}
    names = {"dim": "axis", "num_groups": "groups", "perm": "perm", "dynamic_quant": "quantises_input"}
    return {ours: given[theirs] for theirs, ours in names.items() if theirs in given}
