import subprocess
import sys

import pytest

HEAD = "import numpy as np\nfrom hetpr_ros.support.kernels import kernel\n"
PARTS = HEAD + "A = 1\nB = np.array([10])\nC = 100\n@kernel\ndef callee():\n    return 1000 + C\n"
USER = HEAD + "from . import parts\nfrom .parts import A, callee\n"
USER += "@kernel\ndef total():\n    return A + parts.B[0] + callee()\n"


def run(folder):
    code = "from toy.user import total; print(total(), sum(total.stats.cache_hits.values()))"
    return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=folder, text=True).split()


@pytest.mark.parametrize(
    ("old", "new", "total"),
    [("A = 1", "A = 2", 1112), ("[10]", "[20]", 1121), ("C = 100", "C = 200", 1211), ("1000", "2000", 2111)],
)
def test_a_change_in_another_file_compiles_a_kernel_again(tmp_path, old, new, total):
    (toy := tmp_path / "toy").mkdir()
    (toy / "user.py").write_text(USER)
    (toy / "parts.py").write_text(PARTS)
    assert [run(tmp_path), run(tmp_path)] == [["1111", "0"], ["1111", "1"]]
    (toy / "parts.py").write_text(PARTS.replace(old, new))
    assert run(tmp_path) == [str(total), "0"]
