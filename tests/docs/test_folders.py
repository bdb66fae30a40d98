"""The folders depend one way."""

import re

from checkout import ROOT

FOLDERS = re.search(r"set\(sce_folders ([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
INCLUDED = re.compile(r'^\s*(?:#\s*include|import)\s*["<](\w+|\.\.)/', re.M)


def includes_from_later_folders(root):
    found = []
    for place, folder in enumerate(FOLDERS):
        forbidden = {*FOLDERS[place + 1 :], "library", "tests", ".."}
        for file in sorted((root / folder).rglob("*")):
            if file.suffix in (".cc", ".h", ".cu", ".cuh", ".proto", ".in"):
                later = forbidden.intersection(INCLUDED.findall(file.read_text()))
                found += [(str(file.relative_to(root)), name) for name in sorted(later)]
    return found


def test_each_folder_includes_only_those_before_it():
    assert includes_from_later_folders(ROOT) == []


def test_an_include_from_a_later_folder_is_found(tmp_path):
    (tmp_path / "rag/deep").mkdir(parents=True)
    (tmp_path / "rag/deep/a.h").write_text('#include "base/log.h"\n#include "agents/task.h"\n')
    assert includes_from_later_folders(tmp_path) == [("rag/deep/a.h", "agents")]
