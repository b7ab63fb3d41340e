"""The names that `hetpr_ros` exports. Only these are kept stable."""

from .errors import HetprError
from .geometry.region import Region
from .geometry.trajectory import Trajectory
from .localization.estimate import Estimate, Prior
from .localization.localizer import Localizer
from .mapping.export import export_cloud, export_poses
from .mapping.from_cloud import build_map_from_cloud
from .mapping.from_drive import build_map
from .mapping.grid import export_grid
from .mapping.merge import extend_map, merge_maps
from .mapping.picture import export_picture
from .mapping.viewer import view_map
from .maps.map import Map
from .recognizer import Recognition, Recognizer
from .scans.scan import Scan
from .settings import Settings
from .sources.bags.bag import Bag
from .sources.clouds.cloud_files import read_cloud
from .sources.motions import Motions
from .sources.recordings import open_scans

__all__ = [
    "Bag",
    "Estimate",
    "HetprError",
    "Localizer",
    "Map",
    "Motions",
    "Prior",
    "Recognition",
    "Recognizer",
    "Region",
    "Scan",
    "Settings",
    "Trajectory",
    "build_map",
    "build_map_from_cloud",
    "export_cloud",
    "export_grid",
    "export_picture",
    "export_poses",
    "extend_map",
    "merge_maps",
    "open_scans",
    "read_cloud",
    "view_map",
]
