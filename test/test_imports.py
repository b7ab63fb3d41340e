import ast
import subprocess
import sys
from pathlib import Path

import hetpr_ros

LAYERS = [
    {"errors", "reasons"},
    {"support"},
    {"node_options"},
    {"settings"},
    {"geometry"},
    {"scans"},
    {"scene"},
    {"motion"},
    {"sources"},
    {"methods"},
    {"maps"},
    {"verification"},
    {"recognizer"},
    {"localization"},
    {"mapping"},
    {"simulation"},
    {"evaluation"},
    {"training"},
    {"ros"},
    {"cli", "api"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def test_imports_point_one_way_and_only_the_node_needs_ros():
    root = Path(hetpr_ros.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                assert RANK[node.module.split(".")[0]] < RANK[parts[0]], (path, node.module)
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert parts[0] == "ros" or "rclpy" not in ast.unparse(node), path


def test_the_command_line_parses_without_loading_numpy():
    code = "import sys, hetpr_ros.cli; hetpr_ros.cli.parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
