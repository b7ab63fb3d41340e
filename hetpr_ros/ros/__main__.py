"""Starts the node: `python -m hetpr_ros.ros --ros-args ...`."""

import signal

from ..support.startup import reporting_errors, set_up


def main() -> int:
    def run() -> None:
        from . import node

        node.run()

    set_up()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    return reporting_errors(run)


def _interrupt(*_: object) -> None:
    """Stop once: a terminal and `ros2 launch` both send their signal, and the second must not cut in."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    raise SystemExit(main())
