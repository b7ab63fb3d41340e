import os
import subprocess
import sys

import pytest

HEAD = "import numpy as np\nfrom hetpr_ros.support.kernels import kernel\n"
PARTS = HEAD + "A = 1\nB = np.array([10])\nC = 100\n@kernel\ndef callee():\n    return 1000 + C\n"
USER = HEAD + "from . import parts\nfrom .parts import A, callee\n"
USER += "@kernel\ndef total():\n    return A + parts.B[0] + callee()\n"
CALL = "from toy.user import total; print(total(), sum(total.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    (toy := tmp_path / "toy").mkdir()
    (toy / "user.py").write_text(USER)
    (toy / "parts.py").write_text(PARTS)
    assert run(toy) == (1111, False)
    return toy


def run(toy, check=""):
    """Return the toy's result, and whether its kernel came from the cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(toy.parent / "cache")}
    command = [sys.executable, "-B", "-c", CALL + check]
    total, hits = subprocess.check_output(command, cwd=toy.parent, env=environment).split()
    return int(total), int(hits) > 0


def test_a_change_in_another_file_compiles_a_kernel_again(toy):
    text = PARTS
    for old, new, total in [
        ("A = 1", "A = 2", 1112),
        ("[10]", "[20]", 1122),
        ("C = 1", "C = 2", 1222),
        ("1000", "2000", 2222),
    ]:
        text = text.replace(old, new)
        (toy / "parts.py").write_text(text)
        assert run(toy) == (total, False)
    assert len(list(toy.rglob("*total*.nbc"))) == 1


def test_an_install_keeps_its_kernels_when_copied_and_read_only(toy):
    (toy / "user.py").write_text("# a comment, and a new date\n" + USER)
    for path in (toy, toy / "__pycache__"):
        path.chmod(0o555)
    assert run(toy) == (1111, True)


def test_a_cut_off_file_is_replaced(toy):
    (file,) = toy.rglob("*total*.nbc")
    file.write_bytes(file.read_bytes()[:500])
    assert [run(toy), run(toy)] == [(1111, False), (1111, True)]


def test_kernels_go_to_the_users_cache_if_the_install_takes_none(toy):
    (toy / "__pycache__").rename(toy / "aside")
    (toy / "__pycache__").touch()  # unlike permissions, this stops root too
    assert [run(toy), run(toy)] == [(1111, False), (1111, True)]
    assert list((toy.parent / "cache" / "toy").glob("*total*.nbc"))


def test_loading_a_kernel_leaves_the_compiler_and_scipy_unloaded(toy):
    (toy / "user.py").write_text(
        HEAD + "@kernel\ndef total():\n    return np.flatnonzero(np.arange(5)).argmax()\n"
    )
    assert run(toy) == (3, False)
    assert run(toy, "; import sys; assert not {'scipy.linalg', 'numba.np.arraymath'} & set(sys.modules)") == (
        3,
        True,
    )
