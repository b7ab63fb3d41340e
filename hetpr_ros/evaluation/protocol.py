"""Replaying a drive and comparing each answer with the truth, which the recognizer never sees."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ..errors import HetprError
from ..geometry.region import Region
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import separation
from ..maps.map import Map
from ..recognizer import Recognition, Recognizer
from ..scans.scan import Scan
from ..scans.windows import covered, query_windows
from ..settings import QUERY_SPACING, RIGHT_WITHIN
from ..support.kernels import Array
from ..support.threads import in_order
from .metrics import Outcomes
from .truth import are_right, in_map_frame


class Evaluation:
    """The answers to one drive, beside its true poses."""

    def __init__(
        self,
        lidar_map: Map,
        answers: Sequence[Recognition],
        truth: Trajectory,
        radius: float = RIGHT_WITHIN,
        allowed: Sequence[Array] | None = None,
    ) -> None:
        """A revisit is near the map's route or, if `allowed` is given, near a place that its row marks."""
        if not answers:
            raise HetprError("the recording holds no scans; choose another topic or recording")
        self.map, self.answers, self.radius = lidar_map, answers, radius
        self._allowed = allowed
        self.true_poses = truth.at([answer.stamp_ns for answer in answers])
        self.accepted = np.array([answer.accepted for answer in answers])

    @cached_property
    def outcomes(self) -> Outcomes:
        positions = self.true_poses[:, :3, 3]
        ranks = []
        for answer, position in zip(self.answers, positions, strict=True):
            right = np.linalg.norm(self.map.positions[list(answer.ranking)] - position, axis=1) <= self.radius
            ranks.append(right.argmax() + 1 if right.any() else np.inf)
        scores = [-np.inf if answer.score is None else answer.score for answer in self.answers]
        if self._allowed is None:
            revisit = scipy.spatial.KDTree(self.map.route).query(positions)[0] <= self.radius
        else:
            near = scipy.spatial.KDTree(self.map.positions).query_ball_point(positions, self.radius)
            revisit = np.array(
                [allowed[places].any() for allowed, places in zip(self._allowed, near, strict=True)]
            )
        return Outcomes(np.array(scores), revisit, np.array(ranks, float))

    @cached_property
    def errors(self) -> Array:
        """Each answer's error in metres and degrees; infinite where it has no pose."""
        return np.array(
            [
                (np.inf, np.inf) if answer.pose is None else separation(answer.pose, truth)
                for answer, truth in zip(self.answers, self.true_poses, strict=True)
            ]
        )

    @property
    def found(self) -> Array:
        return self.accepted & are_right(self.errors)

    def figures(self) -> dict[str, Any]:
        outcomes, found = self.outcomes, self.found
        stages = dict.fromkeys(stage for answer in self.answers for stage in answer.seconds)
        seconds = {stage: [answer.seconds.get(stage, 0.0) for answer in self.answers] for stage in stages}
        seconds["total"] = [sum(answer.seconds.values()) for answer in self.answers]
        return {
            "queries": len(self.answers),
            "revisits": int(outcomes.revisit.sum()),
            "recall_at_1": outcomes.recall_at(1),
            "recall_at_5": outcomes.recall_at(5),
            "auc": outcomes.auc(),
            "max_f1": outcomes.max_f1(),
            "average_precision": outcomes.average_precision(),
            "found": float(found[outcomes.revisit].mean()) if outcomes.revisit.any() else None,
            "accepted": int(self.accepted.sum()),
            "wrong_accepts": int((self.accepted & ~found).sum()),
            "position_error_m": spread(self.errors[found, 0]),
            "rotation_error_deg": spread(self.errors[found, 1]),
            "timings_ms": {stage: spread(1e3 * np.array(times)) for stage, times in seconds.items()},
        }


def evaluate(
    recognizer: Recognizer,
    scans: Iterable[Scan],
    truth: Trajectory,
    odometry: Trajectory | None = None,
    spacing: float = QUERY_SPACING,
    radius: float = RIGHT_WITHIN,
    region: Region | None = None,
    align: bool = False,
) -> Evaluation:
    """Query every `spacing` metres, of odometry if there is any and of the true path otherwise."""
    usable = covered(scans, truth, *([odometry] if odometry else []))
    windows = query_windows(usable, odometry or truth, spacing, recognizer.settings)
    answers = list(in_order(lambda window: recognizer.recognize(window, odometry, region), windows))
    found = {a.stamp_ns: a.pose for a in answers if a.accepted and a.pose is not None}
    return Evaluation(recognizer.map, answers, in_map_frame(truth, found, align), radius)


def spread(values: Array) -> dict[str, float] | None:
    if not len(values):
        return None
    # Freshly compiled kernels and cached ones can differ in their last bits.
    return {"median": round(float(np.median(values)), 4), "max": round(float(values.max()), 4)}
