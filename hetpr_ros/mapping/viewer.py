"""A map in the browser, served by viser to this machine only."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..geometry.transforms import upright
from ..maps.map import Map
from ..settings import VIEW_PORT
from ..sources.poses.pose_files import read_poses
from ..support.kernels import Array
from .picture import Outline

LOOPBACK = "127.0.0.1"
SHOWN_POINTS = 2_000_000
LOCALISED = "localised"
COLOURS = {"route": (30, 110, 220), "weak stretches": (230, 40, 40), "loops": (20, 170, 60)}
TRACK_COLOURS = ((150, 150, 150), (255, 130, 0))  # while not localised, and while localised


@contextmanager
def view_map(lidar_map: Map, track: str | Path | None = None, port: int = VIEW_PORT) -> Iterator[str]:
    """Serve a map within this block, with a CSV of `hetpr track` or a pose file, and yield the address."""
    try:
        import viser
    except ModuleNotFoundError:
        raise HetprError("the viewer is not installed; run `pip install viser`") from None
    from matplotlib import colormaps

    tracked = _read_track(Path(track)) if track else None
    centre, turn = np.median(lidar_map.route, axis=0), upright(lidar_map.up)

    def shown(positions: Array) -> Array:  # a browser draws in single precision, which UTM is too much for
        return ((positions - centre) @ turn.T).astype(np.float32)

    points, outline = shown(lidar_map.overview(SHOWN_POINTS)), Outline.of(lidar_map)
    distance = max(float(np.abs(shown(lidar_map.route)).max()), 20.0)
    low, high = np.percentile(points[:, 2], [1, 99.5])
    colours = colormaps["viridis"]((points[:, 2] - low) / max(high - low, 0.1), bytes=True)[:, :3]
    with redirect_stdout(StringIO()):  # its banner
        server = viser.ViserServer(LOOPBACK, port, label="hetpr", verbose=False)
    try:
        server.gui.configure_theme(show_share_button=False)  # sharing would send the map through a relay
        cloud = server.scene.add_point_cloud(
            "/surfaces",
            points,
            colours,
            point_size=lidar_map.voxel / 2,
            point_shading="flat",
            precision="float32",
        )
        loops = np.stack([outline.loops[:, 1], outline.loops[:, 1] + 5 * lidar_map.up], axis=1)
        for (name, colour), lines, width in zip(
            COLOURS.items(), (outline.route, outline.weak, loops), (3, 8, 6), strict=True
        ):
            if len(lines):
                server.scene.add_line_segments(
                    f"/{name}", shown(lines), colour, thickness=width, thickness_units="screen"
                )
        if tracked is not None:
            positions, localised = shown(tracked[0]), tracked[1].astype(int)
            server.scene.add_point_cloud(
                "/tracked drive",
                positions,
                np.uint8(TRACK_COLOURS)[localised],
                point_size=max(2 * lidar_map.voxel, distance / 100),
                point_shading="flat",
                point_shape="circle",
                precision="float32",
            )
        top = float(np.ceil(points[:, 2].max()))
        ceiling = server.gui.add_slider("Cut above", float(np.floor(low)), top, 0.1, top)

        @ceiling.on_update
        def cut(_: object) -> None:
            with server.atomic():
                cloud.points, cloud.colors = points[below := points[:, 2] < ceiling.value], colours[below]

        @server.on_client_connect
        def look(client: viser.ClientHandle) -> None:
            client.camera.far = 20 * distance
            client.camera.position, client.camera.look_at = (0, -distance, 1.2 * distance), (0, 0, 0)

        yield f"http://{LOOPBACK}:{server.get_port()}"
    finally:
        with redirect_stdout(StringIO()):
            server.stop()


def _read_track(path: Path) -> tuple[Array, Array]:
    """Return a drive's positions, and which of them were localised."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if not file.readline().startswith("stamp_ns,status,"):
            rows = read_poses(path).rows
            return rows[:, :3], np.ones(len(rows), bool)
        file.seek(0)
        posed = [row for row in csv.DictReader(file) if row.get("x")]
    try:
        positions = np.array([[row[axis] for axis in "xyz"] for row in posed], float).reshape(-1, 3)
    except (KeyError, ValueError):
        raise HetprError(
            f"{path} has a row without x, y and z in numbers; give the CSV of `hetpr track`"
        ) from None
    known = np.isfinite(positions).all(axis=1)
    if not known.any():
        raise HetprError(f"{path} holds no pose, as the drive was never localised; view the map without it")
    return positions[known], np.array([row["status"] == LOCALISED for row in posed])[known]
