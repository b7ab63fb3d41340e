"""What `hetpr info` and `build-map` make of real samples, and of bags, clouds and folders with faults."""

import logging
import shutil
import struct
import tracemalloc

import file_formats as formats
import numpy as np
import pytest
from file_formats import write_cloud, write_matrices
from helpers import still_cloud, turned, write_pcd
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import Bag, HetprError, Map, Scan, Trajectory, open_scans, read_cloud
from hetpr_ros.cli import build_map, info, locate
from hetpr_ros.cli.arguments import parser
from hetpr_ros.geometry.transforms import transform
from hetpr_ros.simulation.recording import scan_messages
from hetpr_ros.sources.clouds.bin_files import LAYOUTS
from hetpr_ros.sources.hints import Hints
from hetpr_ros.sources.map_sources import open_source
from hetpr_ros.sources.poses.pose_files import write_tum

START_NS = 1_700_000_000 * 10**9


@pytest.fixture
def run(capsys):
    def command(name, *words):
        {"info": info, "build-map": build_map, "locate": locate}[name].run(
            parser().parse_args([name, *map(str, words)])
        )
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("helipr/avia.bin --layout avia", "12320 valid"),
        ("helipr/aeva.bin --layout aeva", "68301 valid"),
        (
            "bags/ouster_ros1_profile.mcap",
            "2 x sensor_msgs/PointCloud2\n  first cloud: 45716 valid points of 131072",
        ),
        ("bags/velodyne_packets", "play it through the LiDAR's driver"),
        ("bags/odometry_only.db3", "2130 x nav_msgs/msg/Odometry"),
        ("bags/odometry_only.db3", "no cloud topic"),
        ("bags/legacy_tf_lz4.bag", "/tf: 2688 x tf/tfMessage"),
        ("bags/legacy_tf_lz4.bag", "no cloud topic"),
        ("clouds/vlp16_mixed_fields.pcd", "14831 valid"),
        ("clouds/bunny.pcd", "397 valid"),
        ("clouds/car6.pcd", "10031 valid"),
        ("clouds/source.ply", "64685 valid"),
        ("clouds/target.ply", "64056 valid"),
    ],
)
def test_real_samples(shared, run, line, words):
    name, *flags = line.split()
    assert words in run("info", shared / "samples" / name, *flags)


def test_a_real_bin_is_known_by_its_values_and_never_misread(shared, run):
    assert "12320 valid" in run("info", shared / "samples/helipr/avia.bin")
    with pytest.raises(HetprError, match="not made of 16-byte"):
        run("info", shared / "samples/helipr/avia.bin", "--layout", "kitti")


def clouds(count, start_ns=START_NS):
    points = np.random.default_rng(0).uniform(1, 9, (count, 3000, 4))
    return list(
        scan_messages((Scan.from_array(p, start_ns + i * 10**8) for i, p in enumerate(points)), "/points")
    )


@given(st.floats(0.25, 0.9), st.sampled_from(["NONE", "ZSTD", "LZ4"]), st.booleans())
def test_a_cut_mcap_yields_its_readable_part(tmp_path_factory, share, compression, zeros):
    messages = clouds(20)
    path = formats.write_mcap(tmp_path_factory.mktemp("cut") / "a.mcap", messages, compression=compression)
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))].ljust(zeros * len(data), b"\0"))
    bag = Bag(path)
    count = len(bag.scans())
    assert 20 * share - 2.5 < count <= 20 * share + 0.5
    assert list(bag.messages("/points")) == messages[:count]


def test_a_cut_mcap_says_how_much_was_read(tmp_path, caplog):
    path = formats.write_mcap(tmp_path / "a.mcap", clouds(20))
    path.write_bytes(path.read_bytes()[:600_000])
    with caplog.at_level(logging.WARNING, "hetpr_ros"):
        Bag(path)
    assert "0.6 of 0.6 MB are readable, which hold 12 messages over 1.1 s" in caplog.text


@pytest.mark.parametrize(
    ("write", "name", "words"),
    [(formats.write_humble, "a.db3", "salvage it"), (formats.write_ros1, "a.bag.active", "rosbag reindex")],
)
def test_other_cut_bags_name_their_repair(tmp_path, write, name, words):
    path = write(tmp_path / name, clouds(9))
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(HetprError, match=words):
        list(Bag(path).scans())


@pytest.mark.parametrize(
    ("write", "name", "later_s", "words"),
    [
        (formats.write_ros1, "a.orig.bag", 0, "over the same time"),
        (formats.write_ros1, "b.bag", 3600, "3600 s apart"),
        (formats.write_mcap, "b.mcap", 1, "both ROS 1 and ROS 2"),
    ],
)
def test_a_folder_of_separate_bags_is_not_one_recording(tmp_path, write, name, later_s, words):
    formats.write_ros1(tmp_path / "a.bag", clouds(3))
    write(tmp_path / name, clouds(3, START_NS + later_s * 10**9))
    with pytest.raises(HetprError, match=words):
        open_scans(tmp_path)


def test_a_split_bag_that_lacks_a_file_is_refused(tmp_path):
    next(formats.write_ros2(tmp_path / "bag", clouds(1)).glob("*.db3")).rename(tmp_path / "bag" / "other.db3")
    with pytest.raises(HetprError, match=r"lacks bag.*\.db3"):
        Bag(tmp_path / "bag")


def test_info_tells_of_header_stamps_far_from_the_record_time(tmp_path, run):
    path = formats.write_mcap(tmp_path / "a.mcap", [(time + 90 * 10**9, *rest) for time, *rest in clouds(1)])
    assert "-90.0 s from the record time" in run("info", path)


PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"
PLY = (
    "ply\nformat {1} 1.0\nelement vertex {0}\n"
    + "".join(f"property double {a}\n" for a in "xyz")
    + "end_header\n"
)


@pytest.mark.parametrize("claimed", [3, 300_000_000, 10**9])
@pytest.mark.parametrize(
    "form", ["pcd ascii", "pcd binary", "pcd binary_compressed", "ply ascii", "ply binary_big_endian"]
)
def test_a_header_that_claims_too_much_is_refused_in_little_memory(tmp_path, form, claimed):
    suffix, encoding = form.split()
    body = b"1 2 3\n" if encoding == "ascii" else struct.pack("<III", 4, claimed * 12 % 2**32, 0)
    path = tmp_path / f"a.{suffix}"
    path.write_bytes((PCD if suffix == "pcd" else PLY).format(claimed, encoding).encode() + body)
    with pytest.raises(HetprError, match="the limit is" if claimed == 10**9 else "cannot read"):
        read_cloud(path)
    tracemalloc.start()
    with pytest.raises(HetprError):
        read_cloud(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize(
    "form", ["pcd ascii", "ply ascii", "ply binary_little_endian", "ply binary_big_endian"]
)
def test_clouds_keep_double_precision_and_lose_their_garbage(tmp_path, form):
    xyz = np.array([[691000.123, 5335000.456, 1.5], [0, 0, 0], [1e30, 1, 1], [691001.0, 5335001.0, 2.0]])
    suffix, encoding = form.split()
    body = xyz.astype(">f8" if "big" in encoding else "<f8").tobytes()
    if encoding == "ascii":
        body = "".join(f"{x}\t{y}  {z} \r\n" for x, y, z in xyz.tolist()).encode()
    (tmp_path / f"a.{suffix}").write_bytes(
        (PCD if suffix == "pcd" else PLY).format(4, encoding).encode() + body
    )
    np.testing.assert_array_equal(read_cloud(tmp_path / f"a.{suffix}")[:, :3], xyz[[0, 3]])


def test_a_ply_as_pcl_writes_it(tmp_path):
    more = "element face 0\nelement camera 1\nproperty float view_px\nend_header"
    head = PLY.format(1, "binary_little_endian").replace("end_header", more)
    (tmp_path / "a.ply").write_bytes(head.encode() + struct.pack("<dddf", 1, 2, 3, 0))
    assert read_cloud(tmp_path / "a.ply").tolist() == [[1, 2, 3, 0]]


@given(st.sampled_from(["a.pcd ascii", "a.pcd binary", "a.pcd binary_compressed", "a.ply binary"]), st.data())
def test_a_damaged_cloud_file_gives_points_or_a_clear_error(tmp_path_factory, form, choices):
    name, encoding = form.split()
    path = write_cloud(tmp_path_factory.mktemp("cloud") / name, np.ones(20, LAYOUTS["velodyne"]), encoding)
    formats.spoil(path, choices)
    try:
        assert np.isfinite(read_cloud(path)).all()
    except HetprError as error:
        assert str(path) in str(error)


def test_a_pcd_with_padding_and_arrays_among_its_fields(tmp_path):
    head = "FIELDS X Y Z field#1 Intensity _\nSIZE 4 4 4 1 2 1\nTYPE F F F U U U\n"
    head += "COUNT 1 1 1 4 1 2\nPOINTS 1\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(head.encode() + struct.pack("<fff4xH2x", 1, 2, 3, 400))
    assert read_cloud(tmp_path / "a.pcd").tolist() == [[1, 2, 3, 400]]


@pytest.fixture(scope="module")
def keyframes(mapping):
    return [
        (points[::4], pose) for points, pose in (still_cloud(mapping, frame) for frame in range(30, 60, 6))
    ]


@pytest.fixture
def folder(keyframes, tmp_path):
    """Five scans that are only numbered, and their poses beside the folder."""
    (tmp_path / "clés").mkdir()
    for number, (points, _) in enumerate(keyframes):
        write_pcd(tmp_path / "clés" / f"{number}.pcd", points)
    write_matrices(tmp_path / "kitti.txt", [pose for _, pose in keyframes])
    return tmp_path / "clés"


def test_scans_without_poses_are_not_fused_as_tiles(run, folder, tmp_path):
    source = open_source(folder, None, None, Hints())
    assert (len(source.scans), source.poses, source.drifting) == (5, None, True)
    shutil.copy(tmp_path / "kitti.txt", folder / "my_path.txt")
    with pytest.raises(HetprError, match=r"--poses .*my_path\.txt.*builtin"):
        open_source(folder, None, None, Hints())
    (tmp_path / "short.txt").write_text("1 2 3 4 5\n")
    with pytest.raises(HetprError, match=r"5 numbers(?!.*tiles)"):
        open_source(folder, None, str(tmp_path / "short.txt"), Hints())
    assert "5 scans, without stamps" in run("info", folder)


def test_a_folder_of_scans_is_built_and_located(run, folder, keyframes, tmp_path):
    run("build-map", folder, "--poses", tmp_path / "kitti.txt", "-o", tmp_path / "map")
    np.testing.assert_allclose(Map(tmp_path / "map").poses, [pose for _, pose in keyframes], atol=1e-6)
    assert "accepted 5 of 5" in run("locate", tmp_path / "map", folder, "--odometry", "none")
    assert "accepted 3 of 3" in run("locate", tmp_path / "map", folder)
    with pytest.raises(HetprError, match="is an input"):
        run("locate", tmp_path / "map", folder, "--csv", folder / "2.pcd")


def test_clouds_in_the_map_frame_are_not_posed_again(run, folder, keyframes, tmp_path):
    poses = [turned("z", 0, [-45, 0, 0]) @ pose for _, pose in keyframes]  # all around the origin, like scans
    for number, ((points, _), pose) in enumerate(zip(keyframes, poses, strict=True)):
        write_pcd(folder / f"{number}.pcd", transform(pose, points))
    with pytest.raises(HetprError, match=r"no motion.*--clouds tiles"):
        open_source(folder, None, None, Hints())
    options = ["--poses", write_matrices(tmp_path / "kitti.txt", poses), "-o", tmp_path / "map"]
    with pytest.raises(HetprError, match="in the map's frame"):
        run("build-map", folder, *options)
    assert "5 places" in run("build-map", folder, *options, "--clouds", "tiles")


@pytest.mark.parametrize(
    ("removed", "how", "kept"), [(4, "order", [0, 1, 2, 3]), (1, "number", [0, 2, 3, 4])]
)
def test_counts_that_differ_are_named_and_settled(folder, keyframes, tmp_path, removed, how, kept):
    (folder / f"{removed}.pcd").unlink()
    with pytest.raises(HetprError, match=r"4 scans .* 5 poses .*--pair-by"):
        open_scans(folder).poses(str(tmp_path / "kitti.txt"))
    scans = open_scans(folder, pair_by=how)
    poses = scans.poses(str(tmp_path / "kitti.txt"))
    found = poses.at([scan.stamp_ns for scan in scans])
    np.testing.assert_allclose(found, [keyframes[i][1] for i in kept], atol=1e-6)


def test_numbered_scans_take_the_stamps_of_their_poses(folder, keyframes, tmp_path):
    stamps = [START_NS + i * 6 * 10**8 for i in range(5)]
    write_tum(tmp_path / "tum.txt", Trajectory.from_matrices(stamps, [pose for _, pose in keyframes]))
    scans = open_scans(folder)
    scans.poses(str(tmp_path / "tum.txt"))
    assert [scan.stamp_ns for scan in scans] == stamps


def test_poses_that_are_only_counted_follow_the_times_of_the_scans(folder, keyframes, tmp_path):
    write_tum(tmp_path / "tum.txt", Trajectory.from_matrices(np.arange(5) * 10**9, [p for _, p in keyframes]))
    (folder / "times.txt").write_text("0\n0.6\n1.2\n1.8\n2.4\n")
    poses = open_scans(folder).poses(str(tmp_path / "tum.txt"))
    np.testing.assert_allclose(poses.at(24 * 10**8), keyframes[4][1], atol=1e-6)


def test_a_second_series_of_clouds_is_not_mixed_in(folder):
    for number in range(2):
        shutil.copy(folder / "0.pcd", folder / f"{number}_ground.pcd")
    with pytest.raises(HetprError, match="not one numbered series"):
        open_scans(folder)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_bare_bin_of_each_layout(run, tmp_path, name):
    records = np.zeros(16 * 13 * 11, LAYOUTS[name])  # a size that several layouts allow
    with pytest.raises(HetprError, match="--layout"):
        run("info", write_cloud(tmp_path / "scan.bin", records))
    records["x"][5:] = 2.5
    assert f"{len(records) - 5} valid" in run(
        "info", write_cloud(tmp_path / "scan.bin", records), "--layout", name
    )


@pytest.mark.parametrize("floats", range(3, 8))
def test_a_bin_of_floats_is_read_at_its_own_width_or_refused(keyframes, tmp_path, floats):
    points = keyframes[0][0][: 20 * (len(keyframes[0][0]) // 20)]
    rest = np.random.default_rng(0).integers(0, 32, (len(points), 3))
    np.column_stack([points, rest])[:, :floats].astype("<f4").tofile(tmp_path / "sweep.bin")
    if floats in (4, 5):
        np.testing.assert_array_equal(read_cloud(tmp_path / "sweep.bin"), points)
    for layout in {4: [], 5: ["kitti"]}.get(floats, [None, "kitti", "nuscenes"]):
        with pytest.raises(HetprError, match="--layout"):
            read_cloud(tmp_path / "sweep.bin", layout)
