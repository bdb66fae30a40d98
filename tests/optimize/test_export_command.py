"""`sce export`, and the files that it writes. With SCE_TEST_GPU=1 their kernels are run too."""

import os
import runpy
import shutil
import subprocess
import warnings

import pytest
import torch
from checkout import SCE

ON_GPU = bool(os.environ.get("SCE_TEST_GPU"))
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="set SCE_TEST_GPU=1")

NORM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, eps=1e-5):
        super().__init__()
        self.linear = torch.nn.Linear(96, 40)
        self.norm = torch.nn.BatchNorm1d(40, eps)

    def forward(self, x, scale):
        return {"y": self.norm(self.linear(x)) * scale}

def get_inputs():
    return [torch.randn(96, 71).t()[1:], 2.0]
"""
SORT = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.sort(x.double() + 1).values.float().max(1)

def get_inputs():
    return [torch.randn(8, 33)]
"""
CALLER = """
#include <stdio.h>
#include "sce_001_norm.h"
int main() {
  const long long shapes[][2] = {{70, 96}, {40, 96}, {40}, {40}, {40}, {40}, {40}, {},
                                 {70, 40}, {40}, {40}, {}};
  sce_tensor t[12] = {};
  for (int i = 0; i < 12; ++i) {
    const auto [rows, columns] = shapes[i];
    t[i] = {0, rows ? SCE_FLOAT32 : SCE_INT64, !!rows + !!columns, {rows, columns}};
    cudaMalloc(&t[i].data, 1 << 16);
  }
  void* workspace = 0;
  cudaMalloc(&workspace, sce_001_norm_workspace_bytes());
  const auto call = [&] {
    const char* said = sce_001_norm(t[0], t[1], t[2], t[3], t[4], t[5], t[6],
                                    t[7], t[8], t[9], t[10], t[11], workspace, 0);
    puts(said ? said : cudaGetErrorName(cudaDeviceSynchronize()));
  };
  t[0].dtype = SCE_FLOAT16, call(), t[0].dtype = SCE_FLOAT32;
  t[0].shape[0] = 7, call(), t[0].shape[0] = 70;
  call();
  t[0].strides[0] = 1, t[0].strides[1] = 71, call();
  t[0].data = (char*)t[0].data + 4, call();
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported run")
    (folder / "norm.py").write_text(NORM)
    (folder / "sort.py").write_text(SORT)
    search = "run --problem norm.py sort.py --epochs 0 --seeds 1 --history history --out run"
    device = ["--no-baselines"] if ON_GPU else ["--device", "cpu"]
    for command in (
        [*search.split(), *device],
        ["export", "run", "--format", "modelnew"],
        ["export", "run", "--format", "operator"],
    ):
        subprocess.run([SCE, *command], cwd=folder, check=True)
    return folder / "run"


def load(run, name):
    return runpy.run_path(str(run / "export" / name))


def twins(module, *arguments, device="cpu"):
    theirs, ours = (module[name](*arguments).to(device) for name in ("Model", "ModelNew"))
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours


def test_the_embedded_source_compiles_with_pytorchs_own_nvrtc(run):
    kernels = load(run, "sce_001_norm.py")["_SCE_KERNELS"]
    entries = [step["launch"]["entry"] for step in kernels.program.steps]
    assert entries and all(entry.encode() in kernels.cubin for entry in entries)
    assert load(run, "sce_002_sort.py")["SCE_FALLBACKS"] == ["aten.sort"]


def test_compiled_kernels_take_the_place_of_the_source(run, sce, tmp_path):
    flags = ["--problems", "1", "--cubins", "--out", tmp_path / "export"]
    assert sce("export", run, "--format", "cuda", *flags)[0] == 2
    assert sce("export", run, "--format", "modelnew", *flags)[0] == 0
    kernels = load(tmp_path, "sce_001_norm.py")["_SCE_KERNELS"]
    kernels.use_cubins(tmp_path / "export" / "sce_001_norm.cubins")
    kernels.source = "#error"
    for step in kernels.program.steps:
        cubin, entry = kernels._code_of(step["launch"])
        assert cubin.startswith(b"\x7fELF") and b"\0%b\0" % entry.encode() in cubin


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, "not on the same GPU"),
        ({"x": torch.randn(5, 96)}, "shape"),
        ({"x": torch.randn(70, 96)}, "strides"),
        ({"scale": 3.0}, "arguments"),
        ({"eps": 0.5}, "constructor"),
        ({"training": False}, "mode"),
    ],
)
def test_any_other_call_goes_to_pytorch_and_says_so(run, change, reason):
    module = load(run, "sce_001_norm.py")
    theirs, ours = twins(module, change.get("eps", 1e-5))
    arguments = change.get("x", module["get_inputs"]()[0]), change.get("scale", 2.0)
    with torch.no_grad(), pytest.warns(match=reason):
        results = [
            model.train(change.get("training", True))(*arguments) for model in (ours, theirs)
        ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", ["sce_001_norm.py", "sce_001_norm_op.py"])
def test_gradients_are_pytorchs(run, name):
    module = load(run, name)
    device = "cuda" if ON_GPU else "cpu"
    theirs, ours = twins(module, device=device)
    with torch.device(device), pytest.warns(match="gradients"):
        inputs = module["get_inputs"]()
        for model in (theirs, ours):
            model(*inputs)["y"].pow(3).sum().backward()
    torch.testing.assert_close(ours.linear.weight.grad, theirs.linear.weight.grad)


def test_the_operator_traces_and_refuses_what_it_cannot_take(run):
    load(run, "sce_002_sort_op.py")
    with torch._subclasses.FakeTensorMode():
        values, places = torch.ops.sce.sce_002_sort([torch.empty(8, 33)])
    assert (values.shape, places.dtype) == ((8,), torch.int64)
    with pytest.raises(ValueError, match="is not float32"):
        torch.ops.sce.sce_002_sort([torch.empty(8, 33).half()])


@needs_gpu
@pytest.mark.parametrize("form", ["", "_op"])
@pytest.mark.parametrize("name", ["sce_001_norm", "sce_002_sort"])
def test_the_kernels_run_in_eager_mode_compiled_and_in_a_graph(run, name, form):
    module = load(run, f"{name}{form}.py")
    theirs, ours = twins(module, device="cuda")
    with torch.device("cuda"):
        inputs = module["get_inputs"]()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "PyTorch runs")
        torch.testing.assert_close(ours(*inputs), theirs(*inputs), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = ours(*inputs)
        inputs[0].normal_()
        graph.replay()
        torch.testing.assert_close(captured, theirs(*inputs), atol=1e-4, rtol=1e-4)
        if form:
            compiled = torch.compile(ours, fullgraph=True)
            torch.testing.assert_close(compiled(*inputs), captured, atol=0, rtol=0)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA Toolkit")
def test_the_cuda_files_build_alone_and_check_their_tensors(run, sce, tmp_path):
    code, _, errors = sce("export", run, "--out", "cuda")
    assert code == 1 and "aten.sort" in errors
    (tmp_path / "cuda" / "main.cu").write_text(CALLER)
    build = ["nvcc", *["-arch=sm_90a"] * ON_GPU, "main.cu", "sce_001_norm.cu"]
    subprocess.run(build, cwd=tmp_path / "cuda", check=True)
    said = subprocess.check_output([tmp_path / "cuda" / "a.out"], text=True).splitlines()
    for line, words in zip(said, ["type", "shape", "other strides", "misaligned"], strict=False):
        assert words in line.partition(";")[0]
    assert (said[4] == "cudaSuccess") == ON_GPU


def test_nothing_is_overwritten(run, sce, tmp_path):
    (tmp_path / "sce_001_norm.h").write_text("mine")
    code, _, errors = sce("export", run, "--problems", "1", "--out", ".")
    assert code == 2 and "sce_001_norm.h" in errors
    assert [path.read_text() for path in tmp_path.glob("sce_*")] == ["mine"]


def test_a_catalogues_winner_takes_a_checkouts_model_if_it_is_the_same(sce, tmp_path):
    selection = ["--suite", "kernelbench-l1", "--problems", "19"]
    assert sce("run", *selection, "--epochs", "0", "--seeds", "1", "--out", "out")[0] == 0
    theirs = tmp_path / "kb" / "KernelBench" / "level1" / "19_ReLU.py"
    theirs.parent.mkdir(parents=True)
    source = sce("suite", "show", *selection)[1]
    export = ["export", "out", "--format", "modelnew", "--suite-dir", "kb"]
    theirs.write_text(source.replace("relu(", "tanh("))
    code, _, errors = sce(*export)
    assert code == 1 and "differs" in errors
    theirs.write_text(source + "THEIRS = 1\n")
    assert sce(*export)[0] == 0
    assert load(tmp_path / "out", "sce_019_relu.py")["THEIRS"] == 1
