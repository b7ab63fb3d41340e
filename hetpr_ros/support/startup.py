"""What the command and the node both do around their work."""

import atexit
import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Callable

from ..errors import HetprError, one_line

# from malloc.h
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def set_up() -> None:
    """Send the package's log to standard error. Call this before NumPy is imported."""
    # Our matrices are small: BLAS threads would only spin on the cores that the robot needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most of our objects are those of Numba and SciPy, which stay: sweeping them would only take time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc would give each cloud's memory back to the system, and fault it in page by page for the next.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 128 << 20)
    # A name that the terminal cannot show is no reason to fail.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("hetpr: %(message)s"))
    log = logging.getLogger("hetpr_ros")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def reporting_errors(work: Callable[[], None]) -> int:
    """Do the work and return an exit status. Bad input ends in one line rather than a traceback."""
    try:
        work()
    except HetprError as error:
        message = str(error)
    except OSError as error:
        message = f"{one_line(error)}; check the path, its permissions and the free space"
    except ModuleNotFoundError as error:
        message = f"{one_line(error)}; install what the README lists for this route"
    except MemoryError:
        message = "out of memory; free some, or give a large cloud as a folder of tiles"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f"hetpr: error: {message}", file=sys.stderr)
    return 1
