"""Runs level 1's exports through the hidden tests of KernelBench-Verified. It needs a GPU.

sce export RUN --format modelnew --cubins --out FOLDER
python tests/benchmarks/hidden_tests.py FOLDER CHECKOUT [NUMBER...]

Each line of the output is the JSON of one problem. An input passes if the results are within that
benchmark's tolerance of its own Model's, with TF32 allowed.
"""

import argparse
import json
import warnings
from pathlib import Path

import torch
from loading import load

TOLERANCE, PIECE = 1e-3, 1 << 27


def are_close(got, wanted):
    pieces = zip(got.flatten().split(PIECE), wanted.flatten().split(PIECE), strict=True)
    return all(torch.allclose(a, b, TOLERANCE, TOLERANCE) for a, b in pieces)


def without_tf32(model, inputs):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    result = model(*inputs)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    return result


def check(number, folder, checkout):
    """Where an input fails, it also says whether PyTorch passes against its own float32."""
    (file,) = folder.glob(f"sce_{number:03}_*.py")
    (problem,) = map(load, checkout.glob(f"KernelBench/level1/{number}_*.py"))
    exported, tests = load(file), load(checkout / f"hidden_tests/level1/{number}_hidden.py")
    exported._SCE_KERNELS.use_cubins(file.with_suffix(".cubins"))
    torch.manual_seed(number)
    with torch.device("cuda"):
        arguments, hidden = problem.get_init_inputs(), tests.get_hidden_inputs()
        theirs, ours = problem.Model(*arguments), exported.ModelNew(*arguments)
    ours.load_state_dict(theirs.state_dict())
    row = {"problem": number, "passed": [], "pytorch_passed": []}
    for inputs in hidden:
        wanted = theirs(*inputs)
        row["passed"].append(are_close(ours(*inputs), wanted))
        if not row["passed"][-1]:
            row["pytorch_passed"].append(are_close(wanted, without_tf32(theirs, inputs)))
    return row


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("numbers", type=int, nargs="*", default=range(1, 101))
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = True
    warnings.filterwarnings("error", "PyTorch runs")
    for number in options.numbers:
        try:
            row = check(number, options.folder, options.checkout)
        except (UserWarning, RuntimeError, ValueError) as error:
            row = {"problem": number, "error": str(error)}
        print(json.dumps(row), flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
