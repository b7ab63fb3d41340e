from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import HetprError, Settings
from hetpr_ros.cli.arguments import parser, settings_of
from hetpr_ros.settings import ScanContextSettings, read_yaml
from hetpr_ros.sources.poses.pose_files import read_poses


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"voxle": 0.3}, "did you mean voxel"),
        ({"voxel": -1}, "voxel is -1"),
        ({"voxel": float("nan")}, "voxel is nan"),
        ({"aggregate": True}, "aggregate is True"),
        ({"method": "ring"}, "one of bev_search"),
        ({"scan_context": {"rings": 2.5}}, "scan_context.rings is 2.5"),
    ],
)
def test_a_bad_setting_is_refused_by_name(changes, words):
    with pytest.raises(HetprError, match=words):
        Settings().updated(changes)


def test_flags_beat_the_file_and_the_last_flag_wins(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("voxel: 3e-1\naggregate: 4\nscan_context:\n  rings: 10\n")
    line = [
        "locate",
        "m",
        "b",
        "--aggregate",
        "2",
        "--settings",
        str(file),
        "--aggregate",
        "7",
        "--no-verify",
    ]
    settings = settings_of(parser().parse_args(line))
    assert (settings.voxel, settings.aggregate, settings.scan_context.rings) == (0.3, 7, 10)
    assert not settings.verify


def test_the_shipped_parameter_file_holds_the_defaults():
    values = read_yaml(Path(__file__).parents[1] / "config" / "recognizer.yaml")
    assert values
    assert Settings().updated(values) == Settings()


@given(
    st.lists(st.integers(0, 2 * 10**18), min_size=1, max_size=5, unique=True),
    st.sampled_from([" ", "\t", ",", "; "]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_tum_files_keep_every_digit_however_saved(tmp_path_factory, stamps, gap, end, encoding):
    lines = [gap.join([f"{s // 10**9}.{s % 10**9:09d}", "5400000.125", *"000001"]) for s in stamps]
    path = tmp_path_factory.mktemp("tum") / "poses.txt"
    path.write_bytes(end.join(["# poses", *lines]).encode(encoding))
    poses = read_poses(path)
    assert poses.stamps_ns.tolist() == sorted(stamps)
    np.testing.assert_array_equal(poses.rows[:, 0], 5400000.125)


@pytest.mark.parametrize("line", ["1,5 2.5 0 0 0 0 0 1", "1 0 0 0 0 1 0 0 0 0 1 0", "nan 0 0 0 0 0 0 1"])
def test_a_line_that_is_not_tum_is_named(tmp_path, line):
    (tmp_path / "poses.txt").write_text(f"0 0 0 0 0 0 0 1\n{line}\n")
    with pytest.raises(HetprError, match="line 2"):
        read_poses(tmp_path / "poses.txt")


def test_a_whole_number_is_the_same_setting_as_its_float():
    whole = Settings(max_range=35, scan_context=ScanContextSettings(radius=30))
    exact = Settings().updated({"max_range": 35.0, "scan_context.radius": 30})
    assert repr(whole) == repr(exact) and "radius=30.0" in repr(whole)
