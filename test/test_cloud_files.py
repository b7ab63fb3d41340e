"""Surveys, text clouds, the names of scans, and the folders that SLAM systems save."""

import struct

import laspy
import numpy as np
import pytest
from file_formats import spoil, write_las, write_matrices
from helpers import assert_found, still_cloud, turned, write_pcd
from hypothesis import given
from hypothesis import strategies as st
from laspy.vlrs.known import WktCoordinateSystemVlr

from hetpr_ros import HetprError, Recognizer, Trajectory, build_map_from_cloud, open_scans, read_cloud
from hetpr_ros.geometry.transforms import transform
from hetpr_ros.sources.clouds import las_files, text_clouds
from hetpr_ros.sources.clouds.cloud_files import read_pieces
from hetpr_ros.sources.hints import Hints
from hetpr_ros.sources.map_sources import open_source
from hetpr_ros.sources.poses.pose_files import write_tum

NEAR = np.random.default_rng(3).uniform(-20, 20, (40, 3)).round(3)
UTM = np.add(NEAR, [691_000, 5_335_000, 510]).round(3)
POSES = np.array([turned("z", 9 * i, [3 * i, 0.2 * i * i, 1]) for i in range(4)])
STAMPS = [1_650_000_000_007_000_000 + i * 700_000_000 for i in range(4)]


def assert_points(found, expected):
    np.testing.assert_allclose(found[:, :3], expected, atol=1e-4, rtol=0)


def opened(path, poses=None, topic=None, **hints):
    return open_source(path, topic, poses and str(poses), Hints(**hints))


@pytest.mark.parametrize("version", ["1.2", "1.4"])
@pytest.mark.parametrize("name", ["a.las", "A.LAZ"])
def test_a_survey_is_read_in_pieces_without_its_noise(tmp_path, monkeypatch, version, name):
    monkeypatch.setattr(las_files, "PIECE", 10)
    noise = {"classification": [7, 18, *[2] * 38], "withheld": np.arange(40) == 2}
    pieces = list(read_pieces(write_las(tmp_path / name, UTM, version, **noise)))
    assert max(map(len, pieces)) <= 10
    assert_points(np.concatenate(pieces), UTM[3:])


@pytest.mark.parametrize(
    ("record", "unit"),
    [
        (WktCoordinateSystemVlr('PROJCS["NAD83",GEOGCS["NAD83"],UNIT["US survey foot",0.3048006]]'), "feet"),
        (WktCoordinateSystemVlr('GEOGCS["WGS 84",UNIT["degree",0.0174533]]'), "degrees"),
        (laspy.VLR("LASF_Projection", 34735, "", struct.pack("<8H", 1, 1, 0, 1, 3076, 0, 1, 9003)), "feet"),
    ],
)
def test_a_survey_that_is_not_in_metres_is_refused(tmp_path, record, unit):
    with pytest.raises(HetprError, match=f"are {unit}; convert"):
        read_cloud(write_las(tmp_path / "a.las", UTM, records=[record]))


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_of_a_laz_with_several_chunks(tmp_path, point_format):
    survey = laspy.convert(
        laspy.read(write_las(tmp_path / "a.las", UTM.repeat(1300, axis=0))), point_format_id=point_format
    )
    survey.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2"))
    survey.write(tmp_path / "a.laz")
    assert_points(read_cloud(tmp_path / "a.laz")[::1300], UTM)


def test_a_survey_beyond_the_limit_is_refused_from_its_header(tmp_path):
    data = bytearray(write_las(tmp_path / "a.laz", UTM).read_bytes())
    struct.pack_into("<Q", data, 247, 10**9)
    (tmp_path / "a.laz").write_bytes(data)
    with pytest.raises(HetprError, match="the limit is 500,000,000"):
        read_cloud(tmp_path / "a.laz")


def test_e57_is_told_how_to_convert(tmp_path):
    (tmp_path / "site.e57").write_bytes(b"ASTM-E57")
    for path in (tmp_path, tmp_path / "site.e57"):
        with pytest.raises(HetprError, match="convert it to LAZ"):
            list(opened(path).clouds)


@given(
    st.sampled_from(["x y z", "x y z r g b", "r z y x"]),
    st.sampled_from([" ", "  ", "\t", ",", ", ", ";"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " # note\n"]),
    st.sampled_from(["", "40", "# site 3", "Survey of the yard, 12 March"]),
    st.sampled_from([None, "", "//", "# "]),
    st.tuples(*[st.booleans()] * 3),
)
def test_text_however_it_is_saved(tmp_path_factory, columns, gap, end, title, heading, how):
    quoted, decimal_commas, trailing = how
    names = columns.split()
    rows = [
        [f"{point['xyz'.index(name)]:.3f}" if name in "xyz" else "200" for name in names] for point in UTM
    ]
    if decimal_commas and (quoted or "," not in gap):
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    lines = [gap.join(f'"{cell}"' if quoted else cell for cell in row) + gap * trailing for row in rows]
    if heading is not None or names[0] != "x":
        lines.insert(0, (heading or "") + gap.join(names).upper())
    path = tmp_path_factory.mktemp("text") / "site.xyz"
    path.write_bytes(end.join([title, *lines]).encode("utf-8-sig"))
    assert_points(read_cloud(path), UTM)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 5.5 6.5 7.5\n2 5.5 6.5 7.5\n3 5.5 6.5 7.5", "seems to number the points"),
        ("lon,lat,height\n11.5,48.1,500.2", "latitude and longitude"),
        ("x [mm];y [mm];z [mm]\n1;2;3", "to metres"),
        ("id,e,n,h\n7,1.5,2.5,3.5", "no columns x, y and z"),
        ("1.5 2.5\n", "line 1 does not start with x, y and z"),
        ("1.5 2.5 3.5\n" * 6 + "1.5 2.5\n", "line 7 has 2 cells"),
        ("1.5 2.5 3.5 9\n" * 6 + "1.5 3.5 9\n", "line 7 has 3 cells"),
        ("x,y,z\n#REF!,2.5,3.5\n1.5,2.5,3.5", "line 2 has '#REF!'"),
        ("1.5,2.5,3.5\n" * 9 + "1.5,,3.5\n", "line 10 has '' where a number belongs"),
    ],
)
def test_text_that_leaves_something_open_is_named(tmp_path, monkeypatch, text, words):
    monkeypatch.setattr(text_clouds, "PIECE_LINES", 4)
    (tmp_path / "site.csv").write_text(text)
    with pytest.raises(HetprError, match=words):
        read_cloud(tmp_path / "site.csv")


@pytest.mark.parametrize("faces", ["", "element face 1\nproperty list uchar int vertex_indices\n"])
@pytest.mark.parametrize("form", ["ascii", "binary_little_endian"])
def test_a_ply_with_a_bool_keeps_every_digit_that_it_has(tmp_path, form, faces):
    points = UTM if form == "ascii" else NEAR
    body = b"".join(struct.pack("<?fff", True, *point) for point in points)
    if form == "ascii":
        body = "".join(f"1 {x} {y} {z}\n" for x, y, z in points.tolist()).encode()
    fields = "property bool seen\n" + "".join(f"property float32 {axis}\n" for axis in "xyz")
    head = f"ply\nformat {form} 1.0\nelement vertex 40\n{fields}{faces}end_header\n"
    tail = b"3 0 1 2\n" if form == "ascii" else struct.pack("<B3i", 3, 0, 1, 2)
    (tmp_path / "a.ply").write_bytes(head.encode() + body + tail * bool(faces))
    assert_points(read_cloud(tmp_path / "a.ply"), points)


@pytest.mark.parametrize(
    ("form", "body"), [("binary", struct.pack("<2f2xf", 1, 2, 3)), ("ascii", b"1 2 0 0 3")]
)
def test_a_pcd_with_padding_of_no_bytes(tmp_path, form, body):
    head = "FIELDS _ x y _ _ z\nSIZE 1 4 4 1 1 4\nTYPE U F F U U F\nCOUNT 0 1 1 1 1 1\nPOINTS 1\n"
    (tmp_path / "a.pcd").write_bytes(f"{head}DATA {form}\n".encode() + body)
    assert read_cloud(tmp_path / "a.pcd").tolist() == [[1, 2, 3, 0]]


def test_a_librarys_own_words_do_not_reach_the_user(tmp_path):
    (tmp_path / "a.pcd").write_text("FIELDS x y z\nTYPE F F Q\nPOINTS 1\nDATA binary\n")
    with pytest.raises(
        HetprError, match=r"as a cloud: it is damaged, or no \.pcd file; copy or export it again$"
    ):
        read_cloud(tmp_path / "a.pcd")


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        (lambda s, ns: f"{s}.{ns}", 1),
        (lambda s, ns: f"{s}.{ns // 1000}", 1000),
        (lambda s, ns: f"{s}.{ns:09d}".rstrip("0"), 1),
        (lambda s, ns: f"{s}-{ns}", 1),
        (lambda s, ns: f"scan {s},{ns:09d}", 1),
        (lambda s, ns: f"{s}_{ns // 1000:06d}", 1000),
        (lambda s, ns: f"{s}_{ns // 10**6}", 10**6),
        (lambda s, ns: f"{s}s{ns}ns", 1),
        (lambda s, ns: f"cloud_{s % 10 * 10 + ns // 10**8}_{s}.{ns:09d}", 1),
    ],
)
def test_stamps_in_names_with_any_separator_and_without_zeros(tmp_path, name, unit):
    stamps = [1_650_000_000_724_381_950 + i * 100_000_320 for i in range(16)]
    for stamp in stamps:
        write_pcd(tmp_path / f"{name(*divmod(stamp, 10**9))}.pcd", NEAR)
    assert [scan.stamp_ns for scan in open_scans(tmp_path)] == [stamp // unit * unit for stamp in stamps]


def test_the_scans_of_two_lidars_in_one_folder_are_not_mixed(tmp_path):
    for number, stamp in enumerate(STAMPS):
        write_pcd(tmp_path / f"lidar{number % 2}_{stamp}.pcd", NEAR)
    with pytest.raises(HetprError, match="not one numbered series"):
        open_scans(tmp_path)


def test_names_that_may_lack_zeros_on_either_side_are_refused(tmp_path):
    for name in ("1650000000.25", "1650000004.125", "1650000005.7", "1650000011.5"):
        write_pcd(tmp_path / f"{name}.pcd", NEAR)
    with pytest.raises(HetprError, match="same number of digits"):
        open_scans(tmp_path)


def keyframes(folder, name):
    for number in range(4):
        (path := folder / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        write_pcd(path, NEAR) if path.suffix == ".pcd" else np.c_[NEAR, NEAR[:, :1] * 0].astype("<f4").tofile(
            path
        )


def assert_drive(source, stamps=None):
    scans = list(source.scans)
    assert stamps in (None, [scan.stamp_ns for scan in scans])
    np.testing.assert_allclose(source.poses.at([scan.stamp_ns for scan in scans]), POSES, atol=1e-4)
    assert_points(scans[-1].points(), NEAR)


@pytest.mark.parametrize(
    ("name", "poses"),
    [("clouds/{}.pcd", "poses.txt"), ("key_frames/key_frame_{}.pcd", "trajectory/optimized.txt")],
)
def test_keyframe_folders(tmp_path, name, poses):
    keyframes(tmp_path, name)
    write_matrices(tmp_path / poses, POSES)
    assert_drive(opened(tmp_path))


def test_kitti_raw(tmp_path):
    keyframes(tmp_path, "velodyne_points/data/{:010d}.bin")
    dates = "".join(f"{np.datetime64(stamp, 'ns')}\n".replace("T", " ") for stamp in STAMPS)
    (tmp_path / "velodyne_points/timestamps.txt").write_text(dates)
    for path in (tmp_path, tmp_path / "velodyne_points", tmp_path / "velodyne_points/data"):
        assert_drive(opened(path, write_matrices(tmp_path / "path.txt", POSES), layout="kitti"), STAMPS)


def as_eigen(matrix):
    return "\n".join(" ".join(f"{value:10.6g}" for value in row) for row in matrix)


def hdl_dump(folder):
    keyframes(folder, "{:06d}/cloud.pcd")
    for number, (stamp, pose) in enumerate(zip(STAMPS, POSES, strict=True)):
        poses = f"estimate\n{as_eigen(pose)}\nodom\n{as_eigen(np.eye(4))}"
        text = f"stamp {stamp // 10**9} {stamp % 10**9}\n{poses}\naccum_distance 3.1\nid {number}\n"
        (folder / f"{number:06d}/data").write_text(text)
    (folder / "graph.g2o").write_text("VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1\n")
    return folder / "000001/data"


def glim_dump(folder):
    for number, pose in enumerate(POSES):
        (submap := folder / f"{number:06d}").mkdir()
        poses = f"T_world_origin: \n{as_eigen(pose)}\nT_origin_endpoint_L: \n{as_eigen(np.eye(4))}"
        (submap / "data.txt").write_text(f"id: {number}\n{poses}\nnum_frames: 0\n")
        NEAR.astype("<f4").tofile(submap / "points_compact.bin")
    (folder / "graph.bin").write_bytes(bytes(100))
    write_tum(folder / "traj_lidar.txt", Trajectory.from_matrices(STAMPS, POSES))
    return folder / "000001/data.txt"


def test_a_dump_of_hdl_graph_slam(tmp_path):
    data = hdl_dump(tmp_path)
    assert_drive(opened(tmp_path), STAMPS)
    data.unlink()
    with pytest.raises(HetprError, match=r"no .*000001/data"):
        opened(tmp_path)


def test_a_dump_of_glim(tmp_path):
    glim_dump(tmp_path)
    source = opened(tmp_path)
    assert source.poses.stamps_ns.tolist() == STAMPS
    assert_points(list(source.clouds)[3], NEAR @ POSES[3, :3, :3].T + POSES[3, :3, 3])


def text_cloud(folder):
    np.savetxt(folder / "site.xyz", NEAR[:8], "%.3f", header="x y z")
    return folder / "site.xyz"


@pytest.mark.parametrize("write", [hdl_dump, glim_dump, text_cloud])
@given(st.data())
def test_damage_gives_a_result_or_a_clear_error(tmp_path_factory, write, choices):
    spoil(write(folder := tmp_path_factory.mktemp("damaged")), choices)
    try:
        source = opened(folder)
        assert np.isfinite(source.poses.rows if write is hdl_dump else np.concatenate([*source.clouds])).all()
    except HetprError as error:
        assert folder.name in str(error)


@pytest.mark.parametrize("name", ["pointcloud_map.pcd", "pointcloud_map"])
def test_autowares_map_folder(tmp_path, name):
    keyframes(tmp_path, name + "/{}.pcd")  # they overlap around the origin, as scans would
    (tmp_path / "lanelet2_map.osm").write_text("<osm/>")
    for path in (tmp_path, tmp_path / name):
        assert len(list(opened(path).clouds)) == 4


@pytest.mark.parametrize(
    "hint",
    [
        {"layout": "kitti"},
        {"quaternion": "wxyz"},
        {"clouds": "scans"},
        {"topic": "/points"},
        {"pair_by": "order"},
    ],
)
def test_a_flag_that_nothing_uses_is_refused(tmp_path, hint):
    cloud, poses = write_pcd(tmp_path / "site.pcd", NEAR), write_matrices(tmp_path / "poses.txt", POSES)
    with pytest.raises(HetprError, match="--" + next(iter(hint)).replace("_", "-")):
        opened(cloud, None if "pair_by" in hint else poses, **hint)


def earth_frame(latitude, longitude):
    """Return the pose in ECEF of a frame that has z up."""
    frame = turned("xz", [90 - latitude, 90 + longitude])
    frame[:3, 3] = frame[:3, 2] * 6_378_137 / np.sqrt(1 - 0.00669 * frame[2, 2] ** 2) * [1, 1, 1 - 0.00669]
    return frame


@pytest.fixture(scope="module")
def survey(mapping):
    return np.concatenate(
        [transform(pose, points) for points, pose in (still_cloud(mapping, i) for i in range(20, 60, 5))]
    )[:, :3]


@pytest.mark.parametrize(
    "frame",
    [
        turned("x", -90),
        turned("x", 90),
        earth_frame(-34, 151),
        earth_frame(0, 37),
        turned("z", 0, [3.5e6, 5.33e6, 400]),
    ],
    ids=["y up", "y down", "ECEF", "ECEF at the equator", "Gauss-Krueger, as far out as ECEF"],
)
def test_a_cloud_is_located_in_whichever_way_is_up(survey, revisit, tmp_path, frame):
    source = opened(write_las(tmp_path / "site.laz", survey @ frame[:3, :3].T + frame[:3, 3]))
    site, (points, pose) = (
        build_map_from_cloud(source.clouds, tmp_path / "map", spacing=10),
        still_cloud(revisit, 40),
    )
    assert site.up @ frame[:3, 2] > 0.999
    assert_found(Recognizer(site).recognize(points), frame @ pose)


@pytest.mark.parametrize(
    ("scale", "words"), [(1000, "millimetres"), (100, "centimetres"), ([1e-5, 1e-5, 1], "degrees")]
)
def test_a_cloud_that_is_not_in_metres_is_refused(survey, tmp_path, scale, words):
    with pytest.raises(HetprError, match=words):
        build_map_from_cloud(survey.astype(float) * scale + [11.5, 48.1, 0], tmp_path / "map")
