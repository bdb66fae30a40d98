"""Site files, and the commands that come of them. No test here starts a rank."""

import json

CUCO = """\
cuda_home: null
gpu_arch: sm_80
default_np: 4
cuda_visible_devices: 0,1
Multi_Node: true
hostfile: ~/my hosts
network:
\tnccl_socket_ifname: lo
\tnccl_ib_hca: mlx5_0,mlx5_1
\tnccl_ib_gid_index: 0
\tbtl_tcp_if_include: lo
\toob_tcp_if_include: null
num_nodes: 2
node_hostnames:
- localhost
- localhost
"""


def test_setup_detects_and_keeps_what_the_user_set(workload, script, tmp_path):
    script("nvidia-smi", "raise SystemExit(9)")
    first = workload("setup")
    assert first["site"]["gpu_count"] == 0 and first["site"]["mpi_include"]
    file = tmp_path / "data/sce/site.yaml"
    file.write_text(file.read_text().replace("mpirun_flags: []", "mpirun_flags: [-q]"))
    script("nvidia-smi", "print('9.0\\n9.0')")
    site = workload("setup")["site"]
    assert (site["gpu_arch"], site["gpu_count"], site["mpirun_flags"]) == ("sm_90", 2, ["-q"])
    assert workload("setup", "--fresh")["site"]["mpirun_flags"] == []
    assert "-q" in file.with_suffix(".yaml.old").read_text()


def test_a_cuco_site_reaches_mpirun(workload, init, tmp_path):
    (tmp_path / ".cuco").mkdir()
    (tmp_path / ".cuco/site.yaml").write_bytes(CUCO.replace("\n", "\r\n").encode("utf-8-sig"))
    site = workload("setup")["site"]
    assert (site["default_np"], site["cuda_visible_devices"]) == (4, "0,1")
    plan = json.loads((init() / "evaluate.json").read_text())
    launch = "|".join(plan["launch"])
    assert f"|-np|2|-hostfile|{tmp_path}/my hosts|" in launch
    assert "|-x|NCCL_IB_HCA|" in launch and launch.endswith("|--mca|btl_tcp_if_include|lo")
    assert "-arch=sm_80" in plan["build"]
    assert plan["environment"]["NCCL_IB_HCA"] == "mlx5_0,mlx5_1"
    assert plan["environment"]["NCCL_IB_GID_INDEX"] == "0"


def test_bad_input_names_the_cause_and_loses_nothing(sce, init, tmp_path):
    folder = init()
    before = (folder / "workload.yaml").read_text()
    (tmp_path / "site.yaml").write_text("gpu_count: 1\ndefault_np: many\n")
    (tmp_path / "open.cu").write_text("int a;\n// EVOLVE-BLOCK-END\n")
    for arguments, expected in [
        (["setup", "--from", "site.yaml"], "site.yaml:2: default_np: expected a number"),
        (["setup", "--from", "w.cu"], "w.cu"),
        (["init", "w.cu"], "exists already"),
        (["init", "open.cu"], "open.cu:2: this EVOLVE-BLOCK-END has no"),
        (["init", "site.yaml"], "expected a whole program"),
        (["run", "other"], "sce workload init"),
        (["run", "w", "--set", "search.island=2"], "did you mean 'search.islands'"),
        (["run", "w", "--set", "output.rank_weights=1"], "1 weights for 2 ranks"),
        (["run", "w", "--generations", "-1"], "--generations: search.generations"),
        (["run", "w", "--resume"], "no run to resume"),
        (["run", "w", "--out", "bin"], "is not empty"),
        (["transform", "w"], "nothing to transform"),
    ]:
        code, _, errors = sce("workload", *arguments)
        assert code == 2 and expected in errors, errors
    assert (folder / "workload.yaml").read_text() == before
    assert [path.name for path in folder.parent.iterdir()] == ["w"]


PASSES = """
import pathlib, sys
results = pathlib.Path(sys.argv[-1])
(results / "correct.json").write_text('{"correct": true}')
(results / "metrics.json").write_text('{"combined_score": 1}')
"""


def test_a_start_marker_with_no_end_is_a_warning(sce, tmp_path):
    (tmp_path / "evaluate.py").write_text(PASSES)
    (tmp_path / "open.c").write_text("int a;\n// EVOLVE-BLOCK-START\nint b = 1;  // tunable\n")
    code, _, errors = sce("workload", "init", "open.c", "--evaluator", "evaluate.py")
    assert code == 0 and "open.c:2: this EVOLVE-BLOCK-START has no" in errors
    code, _, errors = sce("workload", "run", "open")
    assert code == 2 and "nothing in it may change" in errors


def test_a_missing_tool_is_the_environments_fault(sce, tmp_path):
    (tmp_path / "site.yaml").write_text("cuda_home: nowhere\n")
    (tmp_path / "w.cu").write_text("int main() {}\n")
    code, _, errors = sce("workload", "init", "w.cu", "--site", "site.yaml")
    assert code == 3 and "install the CUDA Toolkit" in errors
