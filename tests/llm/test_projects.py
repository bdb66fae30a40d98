"""What the history lets into a prompt."""

import json

import pytest

MODEL = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.%s = torch.nn.Parameter(torch.randn(64))

    def forward(self, x):
        return torch.softmax(x * next(self.parameters()) * %s, dim=1)

def get_inputs():
    return [torch.randn(8, 64)]
"""
SECRETS = ["tariff", "client_gate", "0.731", "our trick", "house_technique", "4242", "rig-7"]
SHORT = ["--epochs", "0", "--seeds", "1"]


@pytest.fixture
def prompt_of(sce, tmp_path):
    def run(file, *flags):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(MODEL % ("scale", "2"))
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        command = ["run", "--problem", file, "--llm", "mailbox/m", "--out", out]
        code, _, errors = sce(*command, *SHORT, *flags)
        assert code == 3, errors
        return "".join(each.read_text() for each in (out / "mailbox").glob("*.prompt.txt"))

    return run


def test_a_record_is_shown_whole_only_at_home(sce, prompt_of, tmp_path):
    (tmp_path / "ours/.git").mkdir(parents=True)
    (tmp_path / "ours/tariff.py").write_text(MODEL % ("client_gate", "0.731"))
    assert sce("run", "--problem", "ours/tariff.py", "--history", "first", *SHORT)[0] == 0

    # The same record, as if a model had helped and a GPU had measured it.
    exported = sce("strategies", "export", "--history", "first")[1].splitlines()
    header, measured, *_, record = map(json.loads, exported)
    assert str(tmp_path) not in exported[-1]
    record |= {"outcome": "VERIFIED", "metrics": {"latency_ms": 0.125}}
    record["device"] = measured["device"] | {"name": "rig-7"}
    record["strategy"]["free_text"] = ["our trick"]
    record["strategy"]["regions"][0]["techniques"] = [
        {"name": "house_technique"},
        {"name": "vector_access", "parameters": {"width": 4242}},
        {"name": "warp_shuffle"},
    ]
    for history in ("known", "unknown"):
        (tmp_path / "in.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(record)}")
        assert sce("strategies", "import", "in.jsonl", "--history", history)[0] == 0
        record.pop("project", None)

    def shown(prompt):
        assert "0.125 ms" in prompt and "- region 0: warp_shuffle" in prompt
        return [secret for secret in SECRETS if secret in prompt]

    assert shown(prompt_of("theirs/b.py", "--history", "known")) == []
    assert shown(prompt_of("ours/b.py", "--history", "unknown", "--project", "none")) == []
    assert shown(prompt_of("ours/deep/b.py", "--history", "known")) == SECRETS
    assert shown(prompt_of("theirs/b.py", "--history", "unknown", "--share-history")) == SECRETS
