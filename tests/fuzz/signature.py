"""Fuzzes the reader of `solve` signatures with atheris. It takes libFuzzer's arguments."""

import sys
import warnings

import atheris

with atheris.instrument_imports(include=["sce_judge"]):
    from sce_judge.foreign import signature


def read(data):
    text = data.decode(errors="replace")
    functions = signature.tensor_functions(text)
    assert all(function in functions for function in signature.uncalled(functions, text))
    assert all(name in text for name in signature.bound_names(text))
    for path in ("kernel.cu", "kernel.py"):
        for parameter in signature.find_any_solve(path, text) or []:
            assert not set(parameter.name + parameter.type) & set("*&")


warnings.simplefilter("ignore")  # Python's parser remarks on odd source.
atheris.Setup(sys.argv, read)
atheris.Fuzz()
