"""Cuts a results.json or an ablation.json down to what the tables and plots read.

usage: python3 paper_repro/condense.py FROM TO
"""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROW_FIELDS = """
    id name family status reason detail measured precision strategy_text fallback_ops notes flags
    latency_ms eager_ms best_torch best_torch_ms floor_ms speedup_over_eager speedup_over_best_torch
    faster_than_best_torch flops_per_byte ridge_flops_per_byte bound relative_error limit
    wall_ms best_torch_wall_ms unconfirmed_techniques fallback_share written_in llm
""".split()  # noqa: SIM905
SEARCH_FIELDS = ["screened", "stopped_by", "best_ms_by_epoch", "compile_s"]
ANCESTOR_FIELDS = [
    "candidate",
    "origin",
    "parents",
    "epoch",
    "generation",
    "latency_ms",
    "strategy",
]


def only(fields: list[str], whole: Json) -> Json:
    return {name: value for name, value in whole.items() if name in fields}


def condensed_problem(row: Json, with_search: bool) -> Json:
    kept = only(ROW_FIELDS, row)
    if with_search:
        search = row.get("search") or {}
        device_s = {"all": sum((search.get("device_s") or {}).values())}
        kept["search"] = only(SEARCH_FIELDS, search) | {"device_s": device_s}
        kept["lineage"] = [only(ANCESTOR_FIELDS, each) for each in row.get("lineage") or []]
        if row["family"] == "matmul":  # The table of techniques reads these.
            kept["strategy"] = row["strategy"]
    return kept


def condensed_search(search: Json) -> Json:
    names = {"candidate": "", "origin": "", "strategy": ""}
    return search | {"improvements": [step | names for step in search["improvements"]]}


def main(source: Path, target: Path) -> None:
    document = json.loads(source.read_text())
    command = document.get("command", [])
    for flag in ("--history", "--out"):  # Where one machine kept them says nothing.
        if flag in command:
            del command[command.index(flag) : command.index(flag) + 2]
    if "--suite-dir" in command:
        place = command.index("--suite-dir") + 1
        command[place] = Path(command[place]).name
    if "searches" in document:
        key, rows = "searches", [condensed_search(search) for search in document["searches"]]
    else:
        # `sce paper` reads the searches of level 1 alone.
        with_search = target.resolve().parent.name in ("paper_repro", "cold")
        key, rows = "problems", [condensed_problem(r, with_search) for r in document["problems"]]
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    head = [f'"{name}": {json.dumps(value)}' for name, value in document.items() if name != key]
    target.write_text("{" + ",\n".join([*head, f'"{key}": [\n{lines}\n]']) + "}\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
