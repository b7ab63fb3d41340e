"""Answers as CSV rows and as lines for a terminal."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..geometry.trajectory import to_rows
from ..recognizer import Recognition
from ..support.files import atomic_write

POSE_COLUMNS = (*"xyz", "qx", "qy", "qz", "qw")
COLUMNS = ("query_stamp_ns", "map_stamp_ns", "score", "accepted", *POSE_COLUMNS, "reason", "code")


def write_csv(path: Path, answers: Iterable[Recognition]) -> None:
    with atomic_write(path, text=True) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(COLUMNS)
        table.writerows(map(row_of, answers))


def row_of(answer: Recognition) -> list[object]:
    pose = [""] * 7 if answer.pose is None else [f"{value:.6f}" for value in to_rows(answer.pose)]
    score = "" if answer.score is None else f"{answer.score:.6f}"
    return [
        answer.stamp_ns,
        answer.place_stamp_ns,
        score,
        int(answer.accepted),
        *pose,
        answer.reason,
        answer.code,
    ]


def describe(answer: Recognition) -> str:
    stamp = f"{answer.stamp_ns / 1e9:.3f}"
    if not answer.accepted or answer.pose is None:
        return f"{stamp}  {answer.reason}"
    x, y, z = answer.pose[:3, 3]
    yaw = np.degrees(np.arctan2(answer.pose[1, 0], answer.pose[0, 0]))
    where = f"x {x:.2f}  y {y:.2f}  z {z:.2f}  yaw {yaw:.1f}"
    return f"{stamp}  {where}  place {answer.place}  score {answer.score:.2f}"
