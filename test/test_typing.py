"""A user's script, checked against the types of the public names."""

import os
import re
from pathlib import Path

import pytest

import hetpr_ros

SCRIPT = """
from hetpr_ros import Bag, Recognizer, Settings, build_map

drive = Bag("drive")
site = build_map(drive.scans(), drive.poses("/ground_truth"), "site.hetpr")
recognizer = Recognizer(site, Settings(method="bev_search"))
for answer in recognizer.replay(drive.scans(), drive.poses("/odom")):
    print(answer.pose[:3, 3] if answer.pose is not None else answer.reason)
    print(answer.acepted)  # wrong: attr-defined
    print(answer.pose[:3, 3])  # wrong: index
    count: int = answer.reason  # wrong: assignment
Recognizer(site, "bev_search")  # wrong: arg-type
Settings(methd="std")  # wrong: call-arg
from hetpr_ros import Recogniser  # wrong: attr-defined
"""


def test_mypy_finds_each_mistake_and_sees_every_name(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api", reason="mypy is not installed")
    root = Path(hetpr_ros.__file__).parents[1]
    shown = "".join(f"reveal_type(hetpr_ros.{name})\n" for name in dir(hetpr_ros))
    (script := tmp_path / "script.py").write_text(f"{SCRIPT}import hetpr_ros\n{shown}")
    monkeypatch.setenv("MYPYPATH", str(root))
    monkeypatch.chdir(tmp_path)
    report = mypy.run([script.name, "--follow-imports=silent", "--config-file", os.devnull])[0]

    marked = {(n, line.split()[-1]) for n, line in enumerate(SCRIPT.split("\n"), 1) if "# wrong" in line}
    found = re.findall(r"^script.py:(\d+): error: .*\[([\w-]+)\]$", report, re.MULTILINE)
    assert {(int(n), code) for n, code in found} == marked, report
    revealed = re.findall(r'Revealed type is "(.*)"', report)
    assert len(revealed) == len(dir(hetpr_ros)) and "Any" not in revealed
