import os
import pty
import subprocess
import sys

SLOW_LOOP = """
import time
from hetpr_ros.support import progress, startup
startup.set_up()
progress.BAR_PAUSE = progress.LINE_PAUSE = 0.01
for _ in progress.progress(range(3), "scans"):
    time.sleep(0.02)
"""


def test_a_log_gets_whole_lines():
    done = subprocess.run([sys.executable, "-c", SLOW_LOOP], capture_output=True, check=True)
    assert done.stderr == b"".join(b"hetpr: scans: %d of 3\n" % count for count in (1, 2, 3))


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    size = {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    subprocess.run([sys.executable, "-c", SLOW_LOOP], stderr=theirs, env=os.environ | size, check=True)
    assert b"\rscans: " in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
