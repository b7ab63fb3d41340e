"""The names that `hetpr_ros` exports. Only these are kept stable."""

from .errors import HetprError
from .geometry.region import Region
from .geometry.trajectory import Trajectory
from .localization.estimate import Estimate, Prior
from .localization.localizer import Localizer
from .mapping.from_cloud import build_map_from_cloud
from .mapping.from_drive import build_map
from .mapping.merge import extend_map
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
    "extend_map",
    "open_scans",
    "read_cloud",
]
