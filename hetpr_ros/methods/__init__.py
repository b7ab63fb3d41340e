"""Place recognition methods. Each is imported only when it is chosen."""

from importlib import import_module

from ..settings import Settings
from .base import Method

_CLASSES = {
    "bev_search": "BevSearch",
    "scan_context": "ScanContext",
    "std": "StableTriangles",
    "ring_pp": "RingPlusPlus",
    "logg3d": "Logg3d",
}


def create_method(settings: Settings) -> Method:
    module = import_module(f"{__name__}.{settings.method}")
    method: Method = getattr(module, _CLASSES[settings.method])(settings)
    return method
