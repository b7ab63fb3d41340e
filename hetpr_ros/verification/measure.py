"""Registering a query at a pose, and measuring it there and a step aside."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry.transforms import UP, rigid
from ..scene.alignment import align, changed, constraints
from ..scene.rays import hits_along
from ..support.kernels import Array
from .covariance import covariance_of, in_map
from .evidence import Evidence
from .local_maps import LocalMap, LocalMaps
from .sample import Sample
from .tally import weigh

NO_PRIOR = np.zeros((6, 6))
PLANAR = [0, 1, 5]  # x, y and yaw, in a change of pose
PLAIN_LOSS = 1.0  # log odds, which a few rays show well enough
LIFTS = np.arange(-1.5, 3.3, 0.15)  # m by which a sensor that sees no floor may be higher than was guessed
STOREY = 2.0  # m; places this far above each other are on different floors
SKY = 5  # of those steps above the skyline, where the map must show nothing
LEAST_SKYLINE = 8  # points that must end where the map does
SKYLINE_ERROR = 0.06  # m
FREE_STEPS = 3  # aside; the least deviation where one of them loses nothing
LOOSE_DEVIATION = 0.4  # m, from which surfaces do not fix a direction


class Start(NamedTuple):
    pose: Array  # a rough T_map_sensor
    place: int  # whose surroundings it is in
    handicap: float = 0.0  # log odds, if the way up that it implies is unlikely


@dataclass(frozen=True)
class Fit:
    """A query at one pose."""

    sample: Sample
    local: LocalMap
    T_local_sensor: Array
    rows: Array  # of the registration that led there, as `align` returns them
    place: int
    handicap: float

    @cached_property
    def pose(self) -> Array:
        """T_map_sensor"""
        return self.local.T_map_local @ self.T_local_sensor

    @property
    def start(self) -> Start:
        return Start(self.pose, self.place, self.handicap)

    @cached_property
    def _weighed(self) -> tuple[Evidence, Array]:
        return weigh(self.local.surfels, self.sample, self.T_local_sensor)

    @property
    def evidence(self) -> Evidence:
        return self._weighed[0]

    @property
    def ends(self) -> Array:
        return self._weighed[1]

    @cached_property
    def odds(self) -> float:
        return float(self.evidence.odds()) - self.handicap

    @cached_property
    def mapped(self) -> float:
        """The lead in log odds over being off the map, where the sensor would be the likelier way up."""
        return float(self.evidence.odds_of_being_mapped()) - self.handicap

    @cached_property
    def constraints(self) -> tuple[Array, Array]:
        return constraints(self.rows, self.sample.lever, calibrated=True)

    @cached_property
    def covariance(self) -> Array:
        return covariance_of(*self.constraints, self.local.T_map_local)

    @property
    def loose_directions(self) -> int:
        """Along how many of its three directions the surfaces leave the position open."""
        return int(np.count_nonzero(np.linalg.eigvalsh(self.covariance[:3, :3]) > LOOSE_DEVIATION**2))

    @cached_property
    def freest(self) -> Array:
        """The slide or turn along the ground that is resisted least, as far as makes another answer."""
        axes, information = self.constraints
        units, weights, change = np.array([1, 1, 1 / self.sample.lever]), np.linalg.inv(axes), np.zeros(6)
        planar = (weights.T * information @ weights)[np.ix_(PLANAR, PLANAR)]
        change[PLANAR] = (
            np.linalg.eigh(units * planar * units[:, None])[1][:, 0] * units * self.sample.elsewhere
        )
        return change

    @property
    def sliding_covariance(self) -> Array:
        """The covariance if a step aside fits as well. A few stray normals may seem to fix it even so."""
        step = FREE_STEPS * in_map(self.freest[:, None], self.local.T_map_local)
        return self.covariance + step @ step.T

    @cached_property
    def slides(self) -> list["Fit"]:
        return [
            replace(self, T_local_sensor=changed(self.T_local_sensor, way * self.freest)) for way in (1, -1)
        ]

    @cached_property
    def constraint(self) -> float:
        """The log odds that a step aside loses."""
        own, *slid = (replace(fit, sample=self.sample.few).odds for fit in (self, *self.slides))
        rough = own - max(slid)
        return (
            rough
            if rough > PLAIN_LOSS
            else float(min(self.evidence.loss_at(slid.evidence) for slid in self.slides))
        )

    def lead_over(self, rival: "Fit") -> float:
        if rival.sample is not self.sample:
            return self.odds - rival.odds
        return float(self.evidence.lead_over(rival.evidence)) + rival.handicap - self.handicap


def fit(maps: LocalMaps, sample: Sample, start: Start, slack: float) -> Fit:
    """Register a query from a pose that leaves its points up to `slack` metres off."""
    local = maps.around(start.place)
    pose, rows = align(local.surfels, sample.points, local.T_local_map @ start.pose, slack, NO_PRIOR)
    found = Fit(sample, local, pose, rows, start.place, start.handicap)
    if not len(sample.skyline) or (lift := _lift(local, sample.skyline, pose)) is None:
        return found
    pose, rows = align(local.surfels, sample.points, rigid(np.eye(3), lift * UP) @ pose, slack, NO_PRIOR)
    rows = np.vstack([rows, [*UP, 0, 0, 0, SKYLINE_ERROR**-2, SKYLINE_ERROR]])
    lifted = replace(found, T_local_sensor=pose, rows=rows)
    # Indoors, the walls of the floor above end at a skyline too.
    return found if lift > STOREY and found.odds > lifted.odds else lifted


def _lift(local: LocalMap, skyline: Array, pose: Array) -> float | None:
    """Return by how much to raise a pose so that the query's surfaces end where the map's do."""
    on_map = hits_along(local.surfels, skyline, pose, np.outer(LIFTS, UP))
    ending = np.count_nonzero(on_map[:-SKY] & ~on_map[SKY:], axis=1)
    return float(LIFTS[:-SKY][ending > 0.85 * ending.max()].mean()) if ending.max() >= LEAST_SKYLINE else None
