import re

import numpy as np
import pytest
from file_formats import spoil, write_cloud, write_matrices
from helpers import turned, write_pcd
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import HetprError, Trajectory
from hetpr_ros.geometry.trajectory import to_rows
from hetpr_ros.geometry.transforms import inverse
from hetpr_ros.sources.hints import Hints
from hetpr_ros.sources.poses.pose_files import read_poses, write_tum

STAMPS = [1_700_000_000_123_456_789 + i * 10**8 for i in range(12)]
POSES = np.array(
    [turned("z", 6 * i, [20 * np.sin(i / 9.55), 20 - 20 * np.cos(i / 9.55), 1.5]) for i in range(12)]
)
ROWS = to_rows(POSES)
TR = turned("zx", [90.4, 89.5], [-0.01, -0.05, -0.29])
COLUMNS = {
    "seconds": [f"{stamp // 10**9}.{stamp % 10**9:09d}" for stamp in STAMPS],
    "ns": STAMPS,
    "sec": [stamp // 10**9 for stamp in STAMPS],
    "nsec": [stamp % 10**9 for stamp in STAMPS],
    "late": [stamp + 10**12 for stamp in STAMPS],
    "name": ["base link"] * 12,
    "empty": [""] * 12,
    "broken": ["#REF!"] + [0] * 11,
    "zero": [0] * 12,
    "yaw": [6 * i for i in range(12)],
    **dict(zip(("x", "y", "z", "qx", "qy", "qz", "qw"), ROWS.T.round(9).tolist(), strict=True)),
    **{f"m{i}": column for i, column in enumerate(POSES[:, :3].reshape(-1, 12).T.round(9).tolist())},
}
MATRIX = " ".join(f"m{i}" for i in range(12))


def table(columns):
    return [list(map(str, row)) for row in zip(*(COLUMNS[name] for name in columns.split()), strict=True)]


def write(path, columns, heading=""):
    path.write_text("\n".join([heading, *(",".join(row) for row in table(columns))]), "utf-8")
    return path


def assert_right(poses, stamped=True):
    assert not stamped or poses.stamps_ns.tolist() == STAMPS
    np.testing.assert_allclose(poses.at(poses.stamps_ns), POSES, atol=1e-6)


@given(
    st.sampled_from(["seconds x y z qx qy qz qw", "ns x y z qx qy qz qw", MATRIX, f"ns {MATRIX}"]),
    st.sampled_from([" ", "   ", "\t", ",", ", ", ";"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n;;;\n", " # note\n"]),
    st.sampled_from(["", "# poses", "Run 3 of 12 March", "sep=;", '"# exported, by hand"']),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.tuples(*[st.booleans()] * 4),
)
def test_every_way_of_saving_gives_the_clean_result(
    tmp_path_factory, columns, gap, end, title, encoding, how
):
    named, quoted, decimal_commas, trailing = how
    rows = [columns.replace("seconds", "t").replace("ns", "timestamp").split()] * named + table(columns)
    if decimal_commas and (quoted or "," not in gap):
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    lines = [gap.join(f'"{cell}"' if quoted else cell for cell in row) + gap * trailing for row in rows]
    path = tmp_path_factory.mktemp("poses") / "poses.csv"
    path.write_bytes(end.join([title, *lines]).encode(encoding))
    assert_right(read_poses(path, Hints(pose_frame="lidar")), stamped=columns != MATRIX)


@pytest.mark.parametrize(
    ("columns", "heading"),
    [
        (
            "ns x y z qw qx qy qz",
            "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], "
            "q_RS_x [], q_RS_y [], q_RS_z []",
        ),
        ("seconds x y z qw qx qy qz", "# format: time x y z qw qx qy qz"),
        ("sec nsec x y z qx qy qz qw", "#sec,nsec,x,y,z,qx,qy,qz,qw"),
        ("name qw qx qy qz empty z y x seconds", "Link,QW,QX,QY,QZ,Note,Z (m),Y (m),X (m),Time (s)"),
        ("zero x y z qx qy qz qw ns name", "speed,x,y,z,qx,qy,qz,qw,lidar_time_ns,link"),
        ("seconds x y z qx qy qz qw", "Zeit,tx,ty,tz,qx,qy,qz,qw"),
        ("seconds x y z zero zero yaw", "t,x,y,z,roll [deg],pitch_deg,yaw (°)"),
        (
            "late ns name x y z qx qy qz qw zero",
            "%time,field.header.stamp,field.child_frame_id,"
            + "".join(f"field.pose.pose.position.{axis}," for axis in "xyz")
            + "".join(f"field.pose.pose.orientation.{axis}," for axis in "xyzw")
            + "field.twist.twist.linear.x",
        ),
    ],
)
def test_named_columns(tmp_path, columns, heading):
    assert_right(read_poses(write(tmp_path / "poses.csv", columns, heading)))


@pytest.mark.parametrize(
    ("columns", "heading", "words", "hints"),
    [
        ("seconds x y z qw qx qy qz", "", "--quaternion wxyz", {"quaternion": "wxyz"}),
        ("seconds x y z qw qx qy qz", "# t x y z q0 q1 q2 q3", "--quaternion", {"quaternion": "wxyz"}),
        ("seconds x y z qx qy qz qw", "a,b,c,d,e,f,g,h", "not certain", {"quaternion": "xyzw"}),
        ("x y z qw qx qy qz", "", "--quaternion", {"quaternion": "wxyz"}),
        (f"ns {MATRIX}", "", "--pose-frame mulran", {"pose_frame": "lidar"}),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(tmp_path, columns, heading, words, hints):
    path = write(tmp_path / "poses.csv", columns, heading)
    with pytest.raises(HetprError, match=words):
        read_poses(path)
    assert_right(read_poses(path, Hints(**hints)), stamped=not columns.startswith("x"))


@pytest.mark.parametrize(
    ("columns", "heading", "words"),
    [
        ("seconds x y z zero zero yaw", "t,x,y,z,roll,pitch,yaw", "degrees or radians"),
        ("seconds x y z qx qy qz qw", "t,x [mm],y [mm],z [mm],qx,qy,qz,qw", "metres"),
        ("late ns x y z qx qy qz qw", "time,stamp,x,y,z,qx,qy,qz,qw", "time and stamp"),
        ("seconds zero x y z qx qy qz qw", "t,x,y,z,qx,qy,qz,qw", "9 cells under 8 names"),
        ("seconds x empty z qx qy qz qw", "t,x,y,z,qx,qy,qz,qw", "line 2 has '' where"),
        ("broken x y z qx qy qz qw", "", "line 2 has '#REF!' where"),
        ("seconds x y z qx qy qz", "t,x,y,z,qx,qy,qz", "no column qw"),
        ("sec x y z qx qy qz qw", "", "rounded"),
        ("m0 m4 m8 m1 m5 m9 m2 m6 m10 m3 m7 m11", "", "line 2 is not a rigid transform"),
        ("seconds x y z", "", "has 4 numbers.*positions alone"),
        ("seconds x y z", "t,x,y,z", "no column for the orientation"),
        ("seconds x y z zero zero zero zero", "", "all zeros"),
        ("seconds x y qx qy qz qw", "", "as if z were missing"),
        ("seconds x y qx qy qz qw", "# time x y qx qy qz qw", "no column z"),
        ("seconds x y z qx qy qz qw", "stamp,Lat,Lon,Alt,qx,qy,qz,qw", "latitude and longitude"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, columns, heading, words):
    with pytest.raises(HetprError, match=words):
        read_poses(write(tmp_path / "poses.csv", columns, heading))


@pytest.mark.parametrize(
    ("first", "unit"), [(STAMPS[0] // 10**3, 10**3), (STAMPS[0] // 10**6, 10**6), (0, 1), (2 * 10**12, 1)]
)
def test_whole_stamps_in_other_units(tmp_path, first, unit):
    stamps = [first + i * 10**8 // unit for i in range(3)]
    (tmp_path / "poses.txt").write_text("".join(f"{stamp} 0 0 0 0 0 0 1\n" for stamp in stamps))
    assert read_poses(tmp_path / "poses.txt").stamps_ns.tolist() == [stamp * unit for stamp in stamps]


def test_camera_poses_need_their_calibration(tmp_path):
    path = write_matrices(tmp_path / "00.txt", TR @ POSES @ inverse(TR))
    with pytest.raises(HetprError, match="--pose-frame camera --calibration"):
        read_poses(path)
    calibration = write_matrices(tmp_path / "Tr.txt", [TR])
    assert_right(read_poses(path, Hints(calibration=str(calibration))), stamped=False)


@pytest.mark.parametrize("camera", [True, False])
def test_a_calibration_beside_the_poses_moves_only_those_of_the_camera(tmp_path, camera):
    path = write_matrices(tmp_path / "00.txt", TR @ POSES @ inverse(TR) if camera else POSES)
    (tmp_path / "calib.txt").write_text(f"P0: {'1 ' * 12}\nTr: {' '.join(map(str, TR[:3].ravel()))}\n")
    (tmp_path / "times.txt").write_text("\n".join(COLUMNS["seconds"]))
    assert_right(read_poses(path))


def test_a_times_file_of_another_length_is_named(tmp_path):
    (tmp_path / "times.txt").write_text("\n".join(COLUMNS["seconds"][:9]))
    with pytest.raises(HetprError, match=r"12 poses .* 9 stamps .*--pair-by"):
        read_poses(write_matrices(tmp_path / "00.txt", POSES))


@given(st.lists(st.sampled_from([*' ,;\t\n"#.-e01x\0', "1e999", "qw", "0 0 0 0 0 0 1"]), max_size=30))
def test_any_text_gives_poses_or_a_clear_error(tmp_path_factory, parts):
    path = tmp_path_factory.mktemp("text") / "poses.txt"
    path.write_text("".join(parts))
    try:
        assert np.isfinite(read_poses(path).rows).all()
    except HetprError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("gap", [",", ";", "\t", " "])
@pytest.mark.parametrize("note", ["start; gate open", "wet, dark", "a b c d e f g h i j k", "a\tb"])
@pytest.mark.parametrize("row", [0, 5])
def test_a_note_drops_no_pose(tmp_path, gap, note, row):
    rows = [
        [*cells, note if i == row else "ok"] for i, cells in enumerate(table("seconds x y z qx qy qz qw"))
    ]
    lines = [gap.join(cells) for cells in [["t", "x", "y", "z", "qx", "qy", "qz", "qw", "note"], *rows]]
    (tmp_path / "poses.csv").write_text("\n".join(lines))
    if len(note.split(gap.strip(" ") or None)) > 1:
        with pytest.raises(HetprError, match=f"line {row + 2}"):
            read_poses(tmp_path / "poses.csv")
    else:
        assert_right(read_poses(tmp_path / "poses.csv"))


@pytest.mark.parametrize("frame", ["camera", None])
def test_the_flags_for_a_camera_apply_to_quaternions_too(tmp_path, frame):
    write_tum(tmp_path / "path.tum", Trajectory.from_matrices(STAMPS, TR @ POSES @ inverse(TR)))
    hints = Hints(pose_frame=frame, calibration=str(write_matrices(tmp_path / "Tr.txt", [TR])))
    assert_right(read_poses(tmp_path / "path.tum", hints))
    hints.refuse_unused()


def test_zero_quaternions_at_the_start_of_a_file_are_skipped(tmp_path):
    path = write(tmp_path / "poses.csv", "seconds x y z qx qy qz qw", "1699999999.5,0,0,0,0,0,0,0")
    assert_right(read_poses(path))


def test_dated_stamps_keep_their_nanoseconds(tmp_path):
    (tmp_path / "timestamps.txt").write_text(
        "\n".join(str(np.datetime64(s, "ns")).replace("T", " ") for s in STAMPS)
    )
    assert_right(read_poses(write_matrices(tmp_path / "00.txt", POSES)))


def g2o(planar=False):
    rows = [f"VERTEX_SE3:QUAT {i} {' '.join(row)}" for i, row in enumerate(table("x y z qx qy qz qw"))]
    if planar:
        rows = [f"VERTEX_SE2 {i} {x} {y} {np.radians(6 * i)}" for i, (x, y) in enumerate(table("x y"))]
    edge = f"EDGE_SE3:QUAT 0 1 1 0 0 0 0 0 1{' 1' * 21}"
    return "\n".join([*rows[6:], "FIX 0", edge, "VERTEX_PLANE 12 0 0 1 0", *rows[:6], ""]).encode()


def lio_sam(folder, encoding="binary"):
    records = np.zeros(
        12, [*((name, "f4") for name in ["x", "y", "z", "intensity", "roll", "pitch", "yaw"]), ("time", "f8")]
    )
    records["x"], records["y"], records["z"] = ROWS[:, :3].T
    records["yaw"], records["time"] = np.radians(COLUMNS["yaw"]), np.divide(STAMPS, 1e9)
    return write_cloud(folder / "transformations.pcd", records, encoding)


@pytest.mark.parametrize("planar", [False, True])
def test_the_vertices_of_a_graph_in_the_order_of_their_ids(tmp_path, planar):
    (tmp_path / "graph.g2o").write_bytes(g2o(planar))
    poses = read_poses(tmp_path / "graph.g2o")
    np.testing.assert_allclose(
        turned("z", 0, [0, 0, 1.5 * planar]) @ poses.at(poses.stamps_ns), POSES, atol=1e-6
    )


def test_lio_sams_cloud_of_poses(tmp_path):
    poses = read_poses(lio_sam(tmp_path))
    np.testing.assert_allclose(poses.stamps_ns - STAMPS, 0, atol=500)
    np.testing.assert_allclose(poses.at(poses.stamps_ns), POSES, atol=1e-5)
    text = lio_sam(tmp_path, "ascii").read_text()
    (tmp_path / "transformations.pcd").write_text(
        re.sub(r"17\d{8}\.\d+", "1.7e+09", text)
    )  # as PCL rounds them
    assert_right(read_poses(tmp_path / "transformations.pcd", scan_stamps=lambda: STAMPS))
    with pytest.raises(HetprError, match="no poses with an orientation"):
        read_poses(write_pcd(tmp_path / "trajectory.pcd", ROWS))


@given(st.sampled_from(["graph.g2o", "transformations.pcd", "timestamps.txt"]), st.data())
def test_a_damaged_file_gives_poses_or_a_clear_error(tmp_path_factory, name, choices):
    folder = tmp_path_factory.mktemp("poses")
    lio_sam(folder)
    (folder / "graph.g2o").write_bytes(g2o())
    (folder / "timestamps.txt").write_text("\n".join(str(np.datetime64(stamp, "ns")) for stamp in STAMPS))
    spoil(folder / name, choices)
    try:
        assert np.isfinite(read_poses(folder / name.replace("timestamps.txt", "graph.g2o")).rows).all()
    except HetprError as error:
        assert str(folder) in str(error)
