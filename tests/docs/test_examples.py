"""The commands that the manual and `--help` show, taken from there."""

import functools
import re
import shlex
import shutil
import subprocess

import pytest
from checkout import ROOT, SCE

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "paper_repro/README.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=1)

def get_inputs():
    return [torch.randn(8, 100)]
"""
CANDIDATE = """
import torch

class ModelNew(torch.nn.Module):
    def forward(self, x):
        raised = (x - x.amax(1, keepdim=True)).exp()
        return raised / raised.sum(1, keepdim=True)
"""

# Settings can name a model too. What follows such an example in its block builds on it.
NEEDS_MODEL = r"--llm|--config|--set .*llm|^answer"
# By the reason. These are checked, but not run.
NOT_RUN = {
    "a GPU or a cluster": r"^(verify|sanitize)|cuda:|--executor|--profile|^workload \w+ \S*\.cu",
    "a benchmark's own files": r"KernelBench|rmsnorm|CHECKOUT",
    "minutes; tests/ablate and tests/optimize run smaller cases": r"^(ablate|optimize)",
    "a whole suite": r"^run --suite (starter|(?!.*--problems))",
    "a test of its own": r"row_softmax|--backward|runs/training",
    "only the launcher has it": r"^setup",
    "abridged": r"\.\.\.",
}
# Added to an example, so that its search is short.
SHORTER = {"run": "--epochs 0 --seeds 1", "workload run": "--generations 1"}


def commands_in(script):
    """Each simple command of a shell script as its words, without redirections."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in [*lexer, ";"]:
            if word in (">", "<"):
                words.append(None)
            elif word not in ("|", "&", "&&", ";"):
                words.append(word)
            elif words:
                yield words[: words.index(None)] if None in words else words
                words = []


def calls_of_sce(script):
    """The arguments of each."""
    for words in commands_in(script):
        words = [word for word in words if not word.startswith("SCE_")]
        if words and words[0].rpartition("/")[2] == "sce":
            yield words[1:]


def blocks_of(page, language):
    return [text for kind, text in BLOCK.findall(page.read_text()) if kind == language]


@functools.cache
def help_of(*command):
    return subprocess.run(
        [SCE, *command, "--help"], capture_output=True, text=True, check=True
    ).stdout


def subcommands_of(*command):
    listed = help_of(*command).partition("\nCommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  ([\w-]+)", listed, re.M)


def all_commands(*command):
    yield command
    for name in subcommands_of(*command):
        yield from all_commands(*command, name)


def unknown_words(arguments):
    """The commands and flags among them that sce does not have."""
    command = []
    for word in arguments:
        if word.startswith("-") or not subcommands_of(*command):
            break
        if word not in subcommands_of(*command):
            return [] if arguments == ["setup"] else [word]
        command.append(word)
    flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_of(*command), re.M)
    given = [word.partition("=")[0] for word in arguments if word.startswith("--")]
    return [flag for flag in given if flag not in flags]


def test_every_command_has_help_with_an_example_of_itself():
    commands = list(all_commands())
    assert ("strategies", "query") in commands
    for command in commands:
        examples = list(calls_of_sce(help_of(*command).partition("\nExample:\n")[2]))
        assert any(tuple(words[: len(command)]) == command for words in examples), command
        assert [word for words in examples for word in unknown_words(words)] == [], command


def test_help_shows_the_defaults():
    assert "--population N=6 " in help_of("run")
    assert "--device TEXT=auto " in help_of("run")
    assert "--device TEXT=cuda:0 " in help_of("verify")


def test_a_wrong_command_or_flag_is_found():
    script = "scripts/sce suite lst\nsce run --epochs=1 \\\n  --epoch 2 > --log  # --no"
    assert [unknown_words(words) for words in calls_of_sce(script)] == [["lst"], ["--epoch"]]


def test_the_manual_names_only_what_exists():
    wrong = []
    for page in PAGES:
        in_prose = re.findall(r"`((?:scripts/)?sce [^`]+)`", BLOCK.sub("", page.read_text()))
        script = "\n".join(blocks_of(page, "sh") + [" ".join(text.split()) for text in in_prose])
        wrong += [(page.name, w) for words in calls_of_sce(script) for w in unknown_words(words)]
        paths = re.findall(r"\b(?:configs|docs|experiments|scripts)/[\w./-]+", script)
        wrong += [(page.name, path) for path in paths if not (ROOT / path).exists()]
    assert wrong == []


def cpu_examples():
    """One of each form. Searches come first, since other examples read their folders."""
    by_form = {}
    for script in [script for page in PAGES for script in blocks_of(page, "sh")]:
        for words in calls_of_sce(script):
            example = shlex.join(words)
            if re.search(NEEDS_MODEL, example):
                break
            if not any(re.search(rule, example) for rule in NOT_RUN.values()):
                by_form.setdefault(re.sub(r"\S+\.(py|cu)\b", "FILE", example), example)
    return sorted(by_form.values(), key=lambda example: not example.startswith("run"))


@pytest.fixture
def readers_folder(tmp_path, loopback_mpi):
    """Has what the examples take from the checkout, and the files that a reader brings."""
    for name in ("docs/examples", "paper_repro"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "docs/examples/softmax.cu", tmp_path / "kernel.cu")
    for name, text in {"model.py": MODEL, "softmax.py": MODEL, "mine.py": CANDIDATE}.items():
        (tmp_path / name).write_text(text)
    for text in [text for page in PAGES for text in blocks_of(page, "")]:
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
    return tmp_path


def test_the_examples_that_need_no_gpu_run(sce, readers_folder):
    examples = cpu_examples()
    assert {"run", "eval", "export", "report"} <= {example.split()[0] for example in examples}
    failures = []
    for example in examples:
        if "RUN" in example:
            first_run = min(readers_folder.glob("runs/2*"))
            example = re.sub(r"(runs/)?RUN", str(first_run), example)
        for command, flags in SHORTER.items():
            if example.startswith(command) and "--seeds" not in example:
                example += " " + flags
        code, _, errors = sce(*shlex.split(example))
        if code != 0:
            failures.append(f"sce {example}\n{errors}")
    assert not failures, "\n".join(failures)


def test_the_walkthrough_quotes_what_sce_writes(sce, readers_folder):
    page = ROOT / "docs/walkthrough.md"
    show, search = (next(calls_of_sce(script)) for script in blocks_of(page, "sh"))
    assert [sce(*show)[1]] == blocks_of(page, "text")
    assert sce(*search)[0] == 0
    source = (readers_folder / "runs/rows/kernels/001_row_softmax.cu").read_text().splitlines()
    quoted = "".join(blocks_of(page, "cpp")).splitlines()
    assert quoted and [line for line in quoted if line not in source] == []
