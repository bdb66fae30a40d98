"""The transform, from model-written replies. With no GPU, a stand-in passes each stage."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from checkout import ROOT

EXAMPLES = ROOT / "docs/examples/workloads"
HOST = (EXAMPLES / "allreduce.cu").read_text()
TRANSCRIPT = EXAMPLES / "allreduce_transcript.jsonl"


@pytest.fixture
def nccl(tmp_path):
    """Declares an NCCL of some version, laid out as NVIDIA's wheel."""

    def install(minor, patch):
        for folder in ("include", "lib"):
            (tmp_path / "nccl" / folder).mkdir(parents=True)
        (tmp_path / "nccl/lib/libnccl.so.2").touch()
        (tmp_path / "nccl/include/nccl.h").write_text(
            f"#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n"
        )
        (tmp_path / "site.yaml").write_text("nccl_home: nccl\n")
        return ["--site", "site.yaml"]

    return install


def test_an_old_nccl_is_refused(sce, init, nccl):
    init(HOST)
    code, _, errors = sce("workload", "transform", "w", "--llm", "mailbox/me", *nccl(28, 7))
    assert code == 3 and "2.28.9 or newer, and the site has 2.28.7" in errors


def test_each_stage_is_tried_until_it_passes(workload, sce, init, nccl, lines, tmp_path):
    folder = init(HOST)
    site = nccl(28, 9)
    set_up, communication = (exchange["reply"] for exchange in lines(TRANSCRIPT))

    def replay(*replies):
        keys = ["setup_1", "setup_2", "setup_3", "communication_1"]
        text = "".join(
            json.dumps({"key": f"lsa_{key}", "reply": reply}) + "\n"
            for key, reply in zip(keys, replies, strict=False)
        )
        (tmp_path / "replies.jsonl").write_text(text)
        return ["transform", "w", "--llm", "replay/replies.jsonl", *site]

    code, _, errors = sce("workload", *replay(set_up))
    assert code == 1 and "the communication stage did not pass" in errors
    assert (folder / "w.cu").read_text() == HOST

    broken = set_up.replace("ncclDevComm device", "broken ncclDevComm device")
    mend = "<<<<<<< SEARCH\nbroken ncclDevComm\n=======\nncclDevComm\n>>>>>>> REPLACE"
    result = workload(*replay(communication, broken, mend, communication))
    prompts = [exchange["prompt"] for exchange in lines(Path(result["out"]) / "transcript.jsonl")]
    assert "ncclAllReduce at line 32" in prompts[0] and "ncclLsaBarrierSession" in prompts[0]
    assert "it does not call ncclCommWindowRegister" in prompts[1]
    assert "FEEDBACK-BROKEN" in prompts[2] and "PRIVATE" not in "".join(prompts)
    assert (result["setup"]["id"], result["blocks"]) == ("lsa_setup_3", 2)
    assert (folder / "w.host.cu").read_text() == HOST
    plan = json.loads((folder / "evaluate.json").read_text())
    assert "-l:libnccl.so.2" in plan["build"] and plan["environment"]["NCCL_CUMEM_ENABLE"] == "1"

    evolved = workload("run", "w", "--generations", 1, *site)
    assert evolved["children"]["passed"] == 2 and evolved["warnings"] == []


def test_the_committed_replies_compile(workload, init, tmp_path):
    found = workload("setup")
    version = tuple(map(int, (found["nccl"] or "0").split(".")))
    if not found["site"]["cuda_home"] or version < (2, 28, 9):
        pytest.skip("needs nvcc, and NCCL 2.28.9 or newer")
    folder = init(HOST)
    workload("transform", "w", "--to", "LSA", "--llm", f"replay/{TRANSCRIPT}")
    plan = json.loads((folder / "evaluate.json").read_text())
    shutil.copy(folder / "w.cu", tmp_path / plan["source"])
    subprocess.run(plan["build"], cwd=tmp_path, check=True)
    program = (tmp_path / "program").read_bytes()
    assert b"AllReduceLsa" in program and b"\0ncclAllReduce\0" not in program
