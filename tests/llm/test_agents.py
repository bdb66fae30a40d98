"""The search with language models in it, with no GPU."""

import json
import re
import time
from itertools import count, cycle
from pathlib import Path

import pytest

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) + 1

def get_inputs():
    return [torch.randn(32, 128)]
"""
CUDA = """```cuda
// sce: launch k blocks=32 threads=128 args=input0,output0
// variant %d
extern "C" __global__ void k(const float* x, float* y) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  y[i] = (x[i] < 0 ? zero : x[i]) + 1;
}
```"""
TRITON = """```python
import torch, triton, triton.language as tl

@triton.jit
def k(x, y):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + i, tl.abs(tl.load(x + i)) + 1)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        k[(x.numel() // 128,)](x, y)
        return y
```"""
IDEAS = [{"text": "one element each", "ptx": "add.f32"}, {"text": "tensor cores", "ptx": "mma."}]
KEY = "not-a-real-key-0123456789"


def diff(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def careless():
    """A model whose every kernel needs one repair."""
    variants = count()

    def reply(prompt):
        if prompt.startswith("You repair"):
            assert '"zero" is undefined' in prompt
            return diff("zero", "0.f")
        if prompt.startswith("You write"):
            return CUDA % next(variants)
        return f"<think>hm</think>Here it is: {json.dumps({'ideas': IDEAS})}"

    return reply


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def search(sce, service, tmp_path):
    """Runs one generation after the first population. `reply` turns a prompt into the answer."""
    (tmp_path / "model.py").write_text(MODEL)

    def run(reply, *flags, settings="{}", model="openai/m", out="out"):
        def answer(request):
            message = {"content": reply(request.body["messages"][0]["content"])}
            usage = {"prompt_tokens": 1000, "completion_tokens": 100}
            return 200, {"choices": [{"message": message}], "usage": usage}

        service.answer = answer
        search = "{epochs: 1, generations: 1, seeds: 2, population: 4, roofline_margin: 0}"
        (tmp_path / "config.yaml").write_text(f"search: {search}\nllm: {settings}\n")
        command = ["run", "--problem", "model.py", "--config", "config.yaml", "--out", out]
        command += ["--llm", model, "--llm-url", service.url, "--json", *flags]
        code, output, errors = sce(*command, OPENAI_API_KEY=KEY)
        assert output, errors
        return code, json.loads(output)

    return run


def test_the_papers_loop_runs_to_its_end_and_replays(search, service, tmp_path):
    (tmp_path / "notes.txt").write_text("Mind the gap.")
    settings = (
        "{notes: notes.txt, revisor: openai/fixer@0.2, prices: 'openai/m=1:10,openai/fixer=0:0'}"
    )
    code, results = search(careless(), "--llm-only", settings=settings)
    (problem,) = results["problems"]
    assert (code, problem["status"], problem["written_in"]) == (0, "unverified", "cuda")
    assert problem["latency_ms"] is None
    assert problem["unconfirmed_techniques"] == ["idea:tensor cores"]
    assert "0.f" in (tmp_path / "out" / problem["kernel"]).read_text()

    journal = lines(tmp_path / "out" / "journal.jsonl")
    assert {each["origin"] for each in journal} == {"llm_generation", "llm_crossover", "llm_repair"}
    transcript = lines(tmp_path / "out" / "transcript.jsonl")
    prompts = {each["key"].partition("-")[2]: each["prompt"] for each in transcript}
    assert len(prompts) == len(service.requests) == 16
    assert all("# Roofline guidance" in prompt for prompt in prompts.values())
    assert "__global__" not in prompts["e1g1-c1-cross"]
    assert "one element each" in prompts["e1g1-c1-cross"]
    assert "tensor cores" not in prompts["e1g1-c1-cross"].partition("# The faster parent")[2]
    assert "Mind the gap." in prompts["e0g0-c1-write"]
    assert {each["agent"] for each in transcript if each["model"] == "openai/fixer"} == {"revisor"}

    usage = results["summary"]["llm"]
    assert (usage["input_tokens"], usage["usable_replies"]) == (16_000, 16)
    assert usage["dollars"] == pytest.approx(12 * (1000 * 1 + 100 * 10) / 1e6)
    assert usage["agents"]["revisor"]["requests"] == 4
    stored = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in stored)

    code, _ = search(None, "--llm-only", model="replay/out", out="again")
    assert (code, len(service.requests)) == (0, 16)
    replayed = lines(tmp_path / "again" / "journal.jsonl")
    assert [each["candidate"] for each in replayed] == [each["candidate"] for each in journal]


def test_crossover_on_code_shows_both_kernels(search, tmp_path):
    search(careless(), "--llm-only", "--llm-crossover", "code", "--no-roofline")
    transcript = lines(tmp_path / "out" / "transcript.jsonl")
    (crossed,) = (each["prompt"] for each in transcript if "-cross" in each["key"])
    assert len(set(re.findall(r"// variant \d", crossed))) == 2
    assert not any("Roofline" in each["prompt"] for each in transcript)


def test_a_useless_model_leaves_the_native_result(search):
    proposal = json.dumps({"ideas": ["anything"]})
    rubbish = cycle(
        ["", "I cannot.", "```cuda\n// sce: launch", diff("absent", "x"), proposal[:-3]]
    )
    plans = cycle([proposal, proposal, '{"techniques": [7]}'])
    code, results = search(
        lambda prompt: next(plans if prompt.startswith("You plan") else rubbish),
        settings="{children: 4}",
    )
    (problem,) = results["problems"]
    assert (code, problem["status"]) == (0, "emulated")
    assert 0 < problem["llm"]["usable_replies"] < problem["llm"]["replies"]


def test_a_limit_stops_with_the_best_so_far(search, service):
    limit = ["--llm-only", "--max-tokens", "3300"]
    code, results = search(careless(), *limit, settings="{children: 1}")
    (problem,) = results["problems"]
    assert (code, problem["search"]["stopped_by"], len(service.requests)) == (0, "llm_limit", 3)
    assert problem["kernel"]


def test_a_refusal_of_every_prompt_ends_the_run_and_is_asked_again(search, sce, service, tmp_path):
    service.answer = lambda _: (400, {"error": {"message": "Your credit balance is too low"}})
    (tmp_path / "config.yaml").write_text("llm: {children: 1}")
    command = "run --problem model.py --epochs 0 --config config.yaml --out out --json --llm-only"
    command = [*command.split(), "--llm", "vllm/m", "--llm-url", service.url]
    code, _, errors = sce(*command)
    assert code == 3 and "credit balance" in errors

    # Now it never answers, which costs tokens all the same.
    service.answer = lambda _: (200, (time.sleep(0.05) or b"\n" for _ in count()))
    (tmp_path / "config.yaml").write_text("llm: {children: 1, timeout_s: 0.3, reply_tokens: 900}")
    usage = json.loads(sce(*command, "--resume")[1])["summary"]["llm"]
    assert (len(service.requests), usage["output_tokens"]) == (2, 900)
    assert usage["tokens_estimated"] and usage["input_tokens"] > 500


def test_a_mailbox_pauses_until_it_is_answered(search, sce, service, tmp_path):
    reply, resume, pauses = careless(), [], 0
    while True:
        flags = ["--llm-only", "--epochs", "0", *resume]
        code, results = search(reply, *flags, model="mailbox/m", settings="{children: 1}")
        if code == 0:
            break
        assert (code, results["problems"][0]["status"]) == (3, "paused")
        answered = sce("answer", "out/mailbox", "--llm", "vllm/m", "--llm-url", service.url)
        assert answered[:2] == (0, "1 answered, 0 failed\n")
        resume, pauses = ["--resume"], pauses + 1
    assert pauses == 4
    assert results["summary"]["llm"]["tokens_estimated"]
    journal = lines(tmp_path / "out" / "journal.jsonl")
    assert [each["stage"] for each in journal] == ["screen", "screen", "verify", "align"]


def test_a_recorded_run_replays_and_resumes_with_nothing_counted_twice(sce, tmp_path):
    """The transcript's replies are model-written, from its prompts alone."""
    transcript = Path(__file__).with_name("softmax_transcript.jsonl")
    command = "run --suite kernelbench-l1 --problems 23 --epochs 1 --generations 1 --out out --json"
    command = [*command.split(), "--llm-only", "--llm", f"replay/{transcript}"]
    assert sce(*command)[0] == 0
    journal = lines(tmp_path / "out" / "journal.jsonl")
    aligned = [each for each in journal if each["stage"] == "align"]
    assert [each["origin"] for each in aligned].count("llm_crossover") == 1
    assert len(aligned) == 4 and not any("unconfirmed" in each for each in aligned)

    (tmp_path / "out" / "results.json").unlink()
    usage = json.loads(sce(*command, "--resume")[1])["summary"]["llm"]
    assert usage["usable_replies"] == usage["replies"] == len(lines(transcript))
    assert lines(tmp_path / "out" / "journal.jsonl") == journal


def test_a_wrong_triton_kernel_is_repaired_from_the_judges_evidence(search, service, tmp_path):
    def reply(prompt):
        if prompt.startswith("You repair"):
            assert "wrong_result" in prompt
            return diff(
                "tl.abs(tl.load(x + i))", "tl.maximum(tl.load(x + i), 0, tl.PropagateNan.ALL)"
            )
        return TRITON if prompt.startswith("You write") else json.dumps({"ideas": IDEAS[:1]})

    flags = ["--llm-only", "--llm-language", "triton", "--epochs", "0"]
    code, results = search(reply, *flags, settings="{children: 1}")
    (problem,) = results["problems"]
    assert (code, problem["status"], problem["written_in"]) == (0, "emulated", "triton")
    assert [each["outcome"] for each in problem["lineage"]] == ["wrong_result", "accepted"]

    # The winner's idea and code reach the Manager of another problem.
    (tmp_path / "model.py").write_text(MODEL.replace("32, 128", "48, 128"))
    search(lambda _: "", *flags, settings="{children: 1}", out="other")
    prompt = service.requests[-1].body["messages"][0]["content"]
    assert "- idea: one element each" in prompt and "tl.maximum" in prompt


@pytest.mark.parametrize(
    ("flags", "settings", "code", "message"),
    [
        ("--llm opnai/m", "{}", 2, "did you mean 'openai'"),
        ("--llm openai", "{}", 2, "openai/MODEL"),
        ("--llm deepseek/m", "{}", 3, "DEEPSEEK_API_KEY"),
        ("--llm command/absent", "{}", 3, "no such program"),
        ("--llm replay/absent", "{}", 2, "absent"),
        ("--llm-only", "{}", 2, "--llm PROVIDER/MODEL"),
        ("--llm mailbox/m --max-dollars 1", "{}", 2, "llm.prices"),
        ("--llm mailbox/m", "{prompts: mine}", 2, "did you mean 'catalogue'"),
    ],
)
def test_bad_settings_stop_before_any_work(sce, service, tmp_path, flags, settings, code, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "Cross.txt").write_text("{{catalog}}")
    (tmp_path / "config.yaml").write_text(f"llm: {settings}")
    command = f"run --suite kernelbench-l1 --config config.yaml --llm-url {service.url} {flags}"
    returned, _, errors = sce(*command.split())
    assert returned == code and message in errors
    assert not (tmp_path / "runs").exists()


def test_a_model_writes_and_repairs_a_region_that_has_no_kernel(search, tmp_path):
    unlowered = MODEL.replace("torch.relu(x) + 1", "torch.special.bessel_j0(x.softmax(0))")
    (tmp_path / "model.py").write_text(unlowered)
    kernel = re.sub(r"y\[i\] = .*", "y[i] = bessel(x[i]);", CUDA % 0).replace("output0", "output1")

    def reply(prompt):
        if prompt.startswith("You repair"):
            assert "aten.special_bessel_j0" in prompt and '"bessel" is undefined' in prompt
            return diff("bessel", "j0f")
        return kernel if "One region of a larger program" in prompt else "No idea."

    code, results = search(reply, settings="{children: 2}")
    journal = lines(tmp_path / "out" / "journal.jsonl")
    outcomes = {each["origin"]: each["outcome"] for each in journal if "origin" in each}
    assert (outcomes["llm_region"], outcomes["llm_repair"]) == ("compile_failed", "no_model")
    # Only a GPU may run it, so here the checked program still wins.
    assert code == 0 and results["problems"][0]["fallback_ops"]
