"""Which files make up a bag."""

from pathlib import Path

from ...errors import HetprError
from ...support.yaml_files import load_yaml

_ENDINGS = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active")


def storage_files(path: Path) -> list[Path]:
    """Return the file itself if it is a bag, the bag files in a folder, or nothing."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    files = [
        file for file in paths if file.name.lower().endswith(_ENDINGS) and not file.name.startswith("._")
    ]
    # A recorder that stops while compressing leaves both forms, and the plain one is whole.
    return [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]


def listed_files(folder: Path) -> list[Path]:
    """Return the files that a ROS 2 bag's metadata lists, or nothing if that is absent or unreadable."""
    try:
        names = load_yaml(folder / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
        files = [folder / Path(name).name for name in names]
    except (HetprError, OSError, KeyError, TypeError):
        return []
    if missing := [file.name for file in files if not file.is_file()]:
        raise HetprError(
            f"{folder} lacks {', '.join(missing[:3])}, which its metadata.yaml lists; copy the bag again, "
            "or remove metadata.yaml to read the files that are there"
        )
    return files
