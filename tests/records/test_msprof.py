import os
from pathlib import Path

import pytest

from npubench.errors import UsageError
from npubench.records.msprof import Tensor, find_task_tables, read_tasks

OLD_310P = (
    "Model Name,Op Name,OP Type,Task Type,Task Start Time,Task Duration(us),Block Dim,Input Shapes,"
    "Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,"
    "mac_time(us),vec_time(us)\r\n"
    'm,mul,Mul,AI_CORE,"1736408883704643.212\t",2.5,8,"""4,8;;""",DT_BF16;FLOAT;DT_UNDEFINED,'
    'FORMAT_ND;ND;NULL,"""""",FLOAT16,ND,N/A,1.25\r\n'
    "m,lost,Mul,AI_CORE,N/A,N/A,8,N/A,N/A,N/A,N/A,N/A,N/A,N/A,N/A\r\n"
)


def test_columns_are_found_by_name_and_times_are_exact(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(OLD_310P.encode("utf-8-sig"))
    (task,) = read_tasks(path, pipes=True)
    assert task[:9] == ("mul", "Mul", "AI_CORE", 1736408883704643212, 2500, None, None, None, 8)
    assert task.inputs == (Tensor((4, 8), "bf16", "ND"), Tensor((), "fp32", "ND"))
    assert task.outputs == (Tensor((), "fp16", "ND"),)
    assert task.pipes_ns == {"vec": 1250}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OLD_310P.replace("4,8", "4,x"), "line 2: .* is not a list of shapes"),
        (OLD_310P.replace("2.5", "-2.5"), "line 2: .* is negative"),
        ("Name,Size(KB),Duration(us)\na,1,2\n", "not an op_summary or kernel_details"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    with pytest.raises(UsageError, match=message):
        list(read_tasks(path))


def test_a_folder_gives_each_task_once(tmp_path):
    wanted = ["a/ASCEND_PROFILER_OUTPUT/kernel_details.csv", "b/op_summary_20260102.csv"]
    wanted += [f"c/op_summary_slice_{k}_20260101.csv" for k in (0, 2, 10)]
    for name in [*wanted, "a/PROF_1/out/op_summary_20260101.csv", "b/op_summary_20260101.csv"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_task_tables(tmp_path) == [tmp_path / name for name in wanted]


@pytest.fixture
def samples():
    if not (folder := os.environ.get("NPUBENCH_SAMPLES")):
        pytest.skip("NPUBENCH_SAMPLES is not set")
    return Path(folder, "ascend")


def test_both_tables_of_one_real_capture_agree(samples):
    summary, details = (
        list(read_tasks(samples / name, pipes=True))
        for name in ("msprof-910b3-cann910", "torch-910b3-cann910")
    )
    assert len(summary) == 35 and summary == details
    assert summary[0].pipes_ns["aic_mac"] == 1537


def test_a_real_level_0_table_has_times_and_no_shapes(samples):
    first = next(read_tasks(samples / "torch-level0-2025"))
    assert (first.name, first.type, first.duration_ns, first.inputs) == ("trans_TransData_0", "", 50621, ())
