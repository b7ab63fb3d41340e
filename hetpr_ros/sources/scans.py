"""What every kind of recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..geometry.trajectory import Frames, Trajectory
from ..motion.frame_tree import ALWAYS, FrameTree, Span
from ..scans.scan import Scan
from .hints import Hints

GROUND_TRUTH = "ground_truth"  # stands for the poses that come with the scans


class Clock(NamedTuple):
    """How a stream's stamps relate to the times at which it was recorded."""

    lead_ns: int = 0  # of the stamps over the record times
    rough: bool = False  # whether record times stand in for its stamps


class Scans(ABC):
    """The scans of one LiDAR, or of several merged into one, read anew on each pass."""

    topic: str
    hints: Hints

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Scan]: ...

    @abstractmethod
    def recorded_poses(self, source: str | None) -> tuple[Trajectory, Clock]:
        """Return the poses of a topic or a file as they stand there, or else the recording's own."""

    @abstractmethod
    def files(self, *poses: str) -> list[Path]:
        """Return every file that the scans, and the named poses, are read from."""

    def poses(self, source: str | Path | None = None) -> Trajectory:
        """Return the LiDAR's poses as `--poses` does: those of a topic, a file, `tf` or `builtin`."""
        from .motions import Motions

        return Motions(self).poses(None if source is None else str(source))

    @property
    def frame_id(self) -> str:
        return ""

    @property
    def base_frame(self) -> str:
        """The robot's frame in TF."""
        return self.frame_id

    @property
    def clock(self) -> Clock:
        return Clock()

    @property
    def span_ns(self) -> Span:
        """About when the scans start and end, as far as that is known without reading them."""
        return ALWAYS

    @property
    def lacks_poses(self) -> bool:
        """Whether the recording is known to hold none, so that TF or the built-in odometry stand in."""
        return False

    def tf(self, needed: Frames) -> tuple[FrameTree, Clock]:
        """Return as much of the recording's TF as links two frames, and the clock of what moves in it."""
        return FrameTree(), Clock()
