"""The LiDAR's pose, kept on disk for the next start."""

import json
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory, to_rows
from ..localization.estimate import Prior
from ..support.files import atomic_write, default_map
from ..support.kernels import Array

MOVED = 0.05  # in any element of the pose, about 5 cm or 3 degrees; a robot at rest must not wear its disk


class LastPose:
    def __init__(self, node_name: str) -> None:
        self.path: Path = default_map().parent / "last_pose" / f"{quote(node_name.strip('/'), '')}.json"
        self._saved: tuple[str, Array] | None = None

    def load(self, map_id: str) -> Prior | None:
        """Return the pose that was kept, if it is one in this map."""
        try:
            kept = json.loads(self.path.read_bytes())
            return Prior(Trajectory([0], [kept["pose"]]).at(0)) if kept["map"] == map_id else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, LookupError, HetprError) as error:
            raise HetprError(f"{self.path} holds no pose; starting without it") from error

    def save(self, map_id: str, pose: Array | None) -> None:
        """Keep a pose, or with none forget the last, as the robot is no longer known to be there."""
        if pose is None:
            self.path.unlink(missing_ok=True)
            self._saved = None
        elif not self._saved or self._saved[0] != map_id or np.abs(pose - self._saved[1]).max() > MOVED:
            with atomic_write(self.path, text=True) as file:
                json.dump({"map": map_id, "pose": to_rows(pose).tolist()}, file)
            self._saved = map_id, pose
