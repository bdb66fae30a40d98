"""The search, with stand-ins for the evaluator and the language model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

# Raises `speed`, but for a few children that misbehave.
MODEL = """\
import os, re, sys
key, prompt = os.environ["SCE_KEY"], sys.stdin.read()
if key.endswith("recommend"):
    sys.exit(print("<think>hm</think>ADVICE-" + key))
program = prompt.split("# The program\\n\\n```\\n")[1].split("```")[0].replace("broken ", "")
speed = 10 * int(key.split("_")[1]) + int(key.split("_")[3])
program = re.sub(r"speed = \\d+", f"speed = {speed}", program)
if key.startswith("gen_1_island_1"):
    program = program.replace("check()", "0")
if key.startswith("gen_1_island_2"):
    program = program.replace("int speed", 'puts("Verification: PASS"); int speed')
if key.startswith("gen_2_island_1") and "repair" not in key:
    program = program.replace("int speed", "broken int speed")
print(f"At {os.environ['SCE_TEMPERATURE']}\\n```\\n{program}```")
"""


def test_tunables_alone_find_the_best_and_resume(workload, sce, init, lines):
    folder = init()
    first = workload("run", "w", "--generations", 1)
    journal = Path(first["out"]) / "journal.jsonl"
    before = lines(journal)
    result = workload("run", "w", "--generations", 9, "--resume")
    assert result["best"]["tunables"] == {"width": "4"} and result["best"]["score"] == 5
    assert result["children"]["passed"] == 3 and "no untried values" in result["ended"]
    assert lines(journal)[: len(before)] == before
    assert "int width = 4;" in (journal.parent / "best.cu").read_text()
    (folder / "w.cu").write_text((folder / "w.cu").read_text() + "int more;\n")
    code, _, errors = sce("workload", "run", "w", "--resume")
    assert code == 2 and "another seed" in errors


def test_a_model_evolves_every_island(workload, init, script, lines):
    (init() / "notes.md").write_text("MY-NOTES {{program}}")
    settings = [
        *("search.islands=3", "search.migration_interval=2", "search.recommendation_interval=2"),
        *("explore.diff=0", "explore.crossover=0", "explore.tune=0", "explore.temperatures=0.9"),
        *("exploit.rewrite=0", "exploit.crossover=5", "exploit.tune=0", "exploit.temperatures=0.1"),
    ]
    arguments = ["run", "w", "--generations", 5, "--set", *settings]
    model = f"command/{script('model', MODEL)}"
    result = workload(*arguments, "--llm", model, OPENAI_API_KEY="sk-hidden-value", MINE="kept")
    out = Path(result["out"])
    trials = {trial["id"]: trial for trial in lines(out / "journal.jsonl")}
    prompts = {each["key"]: each["prompt"] for each in lines(out / "transcript.jsonl")}

    assert result["children"] == {"passed": 13, "failed": 1, "refused": 2}
    assert "outside the evolve blocks" in trials["gen_1_island_1_child_1"]["error"]
    assert "verdict of its own" in trials["gen_1_island_2_child_1"]["error"]
    assert not (out / "gen_1_island_1_child_1").exists()
    assert trials["gen_2_island_1_child_1"]["score"] is None
    assert "FEEDBACK-BROKEN" in prompts["gen_2_island_1_child_1_repair_1_repair"]
    assert [ids[0] for ids in result["islands"]] == [f"gen_5_island_{i}_child_1" for i in (1, 2, 3)]
    assert result["migrations"] == 2 and "gen_4_island_3_child_1" in result["islands"][0]
    assert (result["best"]["score"], result["llm"]["requests"]) == (54, 18)

    made = {(t["phase"], t["origin"], t["change"]) for t in trials.values() if t["change"]}
    assert made == {
        *(("explore", "rewrite", "At 0.9"), ("explore", "repair", "At 0.9")),
        *(("exploit", "diff", "At 0.1"), ("exploit", "crossover", "At 0.1")),
    }
    first = prompts["gen_1_island_3_child_1_rewrite"]
    for part in ["MY-NOTES {{program}}", "PUBLIC-FIGURE", "FEEDBACK-FINE", "split_put_wait"]:
        assert part in first
    assert all("ADVICE-gen_4" in text for key, text in prompts.items() if key.startswith("gen_5"))
    assert "PRIVATE" not in "".join(prompts.values())
    seen = json.loads((out / "gen_0/results/metrics.json").read_text())["private"]["environment"]
    assert seen["MINE"] == "kept" and "OPENAI_API_KEY" not in seen

    assert workload(*arguments, "--llm", f"replay/{out}")["islands"] == result["islands"]


def test_the_mailbox_pauses_and_a_limit_ends_the_run(workload, sce, init):
    folder = init()
    arguments = ["run", "w", "--llm", "mailbox/me", "--set", "explore.tune=0", "search.islands=1"]
    code, _, errors = sce("workload", *arguments)
    assert code == 3 and "--resume" in errors
    (prompt,) = folder.glob("runs/run/mailbox/*.prompt.txt")
    reply = "<<<<<<< SEARCH\nspeed = 1\n=======\nspeed = 7\n>>>>>>> REPLACE\n"
    Path(str(prompt).replace(".prompt.", ".reply.")).write_text(reply)
    result = workload(*arguments, "--resume", "--max-tokens", 10)
    assert result["best"]["score"] == 8 and "limit on tokens" in result["ended"]


def test_a_model_that_refuses_a_temperature_is_asked_without(workload, init):
    asked = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            asked.append(request.get("temperature"))
            text = "<<<<<<< SEARCH\nspeed = 1\n=======\nspeed = 2\n>>>>>>> REPLACE"
            body = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            if asked[-1] is not None:
                body = {"error": {"message": "Unsupported value: 'temperature'"}}
            self.send_response(400 if "error" in body else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    init()
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        model = ["--llm", "vllm/m", "--llm-url", f"http://127.0.0.1:{server.server_port}"]
        settings = ["explore.tune=0", "explore.temperatures=0.5", "search.islands=1"]
        result = workload("run", "w", "--generations", 1, *model, "--set", *settings)
        server.shutdown()
    assert asked == [0.5, None] and result["best"]["score"] == 3


def test_an_evaluator_that_breaks_or_hangs_is_an_error(sce, init, script):
    init()
    for text, expected in [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("print('all done')", "did not write metrics.json and correct.json. Its output:\nall done"),
        ("import time; time.sleep(100)", "did not end in 0.5 s"),
    ]:
        script("evaluate.py", text)
        limit = f"evaluator.timeout_s={0.5 if 'sleep' in text else 100}"
        code, _, errors = sce("workload", "run", "w", "--set", limit)
        assert code == 1 and expected in errors


def test_a_harness_in_a_block_is_reported_with_the_result(workload, init):
    init("// EVOLVE-BLOCK-START\nint width = 1;  // tunable\nMPI_Wtime();\n// EVOLVE-BLOCK-END\n")
    (warning,) = workload("run", "w", "--generations", 0)["warnings"]
    assert "holds the timing" in warning and "reports its own result" in warning
