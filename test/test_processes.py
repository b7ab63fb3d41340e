"""Queries that copies of the process answer."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hetpr_ros import HetprError, Recognizer, Region
from hetpr_ros.support.processes import forked
from hetpr_ros.support.threads import cores

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="copies need Linux and two cores"),
    pytest.mark.filterwarnings("ignore:.*is multi-threaded"),
]


def test_copies_give_the_same_answers_and_errors(site, revisit):
    recognizer, scans = Recognizer(site), [revisit.scan(frame) for frame in (20, 50, 80)]
    with recognizer.in_processes():
        answers = list(recognizer.replay(scans, revisit.truth))
        with pytest.raises(HetprError, match="nowhere near"):
            recognizer.recognize(scans[0], region=Region([9e3, 9e3], 10))
    for copied, own in zip(answers, recognizer.replay(scans, revisit.truth), strict=True):
        assert copied.accepted and np.array_equal(copied.pose, own.pose)


def test_a_copy_that_dies_is_an_error_with_a_remedy():
    with pytest.raises(HetprError, match="lack of memory; free some"), forked(os._exit, 2) as leave:
        leave(1)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("interrupted", [True, False])
def test_copies_end_quietly_with_their_command(site, bags, interrupted):
    command = [sys.executable, "-um", "hetpr_ros", "locate", site.path, bags / "query", "--odometry", "none"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits ignoring it
    with subprocess.Popen(command, **pipes, start_new_session=True, preexec_fn=heed) as process:
        process.stdout.readline()
        copies = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        if interrupted:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        else:
            process.kill()
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == (130 if interrupted else -signal.SIGKILL)
    time.sleep(0.2)
    assert len(copies) == cores() and not any(map(running, copies))
