"""The launcher, between SceProgram and a stand-in driver whose kernels add one to a buffer."""

import ctypes
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from checkout import BUILD
from stand_in_driver import StandInDriver

from sce_runtime.program import SceProgram

LIBRARY = BUILD / "bin" / "sce-launcher.so"
COUNT = 64


class Adder(StandInDriver):
    def function(self, module, entry):
        return 1

    def parameter_count(self, function):
        return 2

    def execute(self, function, addresses, blocks):
        source, target = ((ctypes.c_float * COUNT).from_address(each) for each in addresses)
        target[:] = [value + 1 for value in source]


def chain(launches, negates_after=None, shared_bytes=0, **output):
    """Adds one `launches` times, through two scratch buffers in turn."""
    tensor = {"tensor": {"shape": [COUNT], "strides": [1]}}
    extras = [tensor, tensor | output, {}, {"arena_offset_bytes": 4 * COUNT}]
    buffers = [
        {"name": role, "role": role, "type": "float32", "elements": COUNT, "arena_offset_bytes": 0}
        | extra
        for role, extra in zip(("input", "output", "scratch", "scratch"), extras, strict=True)
    ]
    route, steps = [0, *(2 + i % 2 for i in range(launches - 1)), 1], []
    shape = {
        "blocks": 1,
        "threads": COUNT,
        "shared_bytes": shared_bytes,
        "cluster_blocks": 1,
        "overlaps": True,
    }
    for number in range(launches):
        steps.append({"launch": shape | {"entry": "add", "buffers": route[number : number + 2]}})
        if number == negates_after:
            view = {"buffer": route[number + 1], "shape": [COUNT], "strides": [1], "offset": 0}
            call = {"op": "aten.neg.default", "arguments": [["self", view]], "results": [view]}
            steps.append({"fallback": {"call": json.dumps(call)}})
    described = {"buffers": buffers, "steps": steps, "arena_bytes": 8 * COUNT}
    program = SceProgram(described, lambda launch: (b"", launch["entry"]), LIBRARY.read_bytes())
    program.gpu = Adder()
    return program


def new_input(program, value):
    return program.gpu.empty_strided((COUNT,), (1,), torch.float32).fill_(value)


def test_programs_may_give_one_function_different_amounts_of_shared_memory():
    large, small = chain(1, shared_bytes=90_000), chain(1, shared_bytes=60_000)
    small.gpu = large.gpu
    for program in (large, small, large):
        assert program.run([new_input(program, 0)])[0].unique().tolist() == [1]


def test_a_long_program_is_replayed_and_only_its_ends_are_updated():
    program = chain(100)
    inputs = [new_input(program, value) for value in range(3)]
    results = [program.run([x])[0] for x in inputs]
    assert [y.unique().tolist() for y in results] == [[100], [101], [102]]
    assert program.gpu.calls == ["launch"] * 100 + ["replay", "update", "update", "replay"]


@pytest.mark.parametrize("launches", [1, 2, 3, 7])
def test_any_order_of_streams_captures_and_tensors_gives_the_same(launches):
    program, generator = chain(launches), random.Random(launches)
    gpu, inputs = program.gpu, [new_input(program, value) for value in range(4)]
    inputs.append(torch.full((COUNT + 1,), 9.0)[1:])  # It is misaligned.
    for _ in range(150):
        gpu.stream, gpu.callers_capture = generator.randrange(11), generator.random() < 0.2
        gpu.calls.clear()
        x = generator.choice(inputs)
        assert torch.equal(program.run([x])[0], x + launches)
        assert not (gpu.callers_capture and "replay" in gpu.calls)


def test_threads_that_share_a_stream_do_not_share_a_call():
    program = chain(5)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda value: program.run([new_input(program, value)])[0], range(200))
    assert [y.unique().tolist() for y in results] == [[value + 5] for value in range(200)]


def test_a_step_of_pytorchs_works_on_the_arena():
    program = chain(8, negates_after=3)
    for value in range(3):
        assert program.run([new_input(program, value)])[0].unique().tolist() == [-value]


def test_an_input_is_copied_only_where_it_may_not_be_overwritten():
    program = chain(2, overwrites=0)
    x = new_input(program, 1)
    assert program.run([x], in_place=False)[0].unique().tolist() == [3] and x[0] == 1
    assert program.gpu.calls == ["copy", "launch", "launch"]
    assert program.run([x])[0] is x and x[0] == 3
    assert program.gpu.calls.count("copy") == 1


def test_a_kernel_that_the_card_cannot_hold_fails_before_anything_is_queued():
    program = chain(2)
    program.gpu.resident_blocks = 0
    with pytest.raises(OSError, match="701"):
        program.run([new_input(program, 0)])
    assert not program.gpu.calls


def test_the_library_needs_only_the_c_library():
    dynamic = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    assert [line.split()[-1] for line in dynamic.splitlines() if "NEEDED" in line] == [
        "[libc.so.6]"
    ]
