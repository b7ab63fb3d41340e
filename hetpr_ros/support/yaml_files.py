"""Finding and reading YAML files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import HetprError, one_line


def find_yaml(name: Path, shipped: Mapping[str, str]) -> Path:
    """Return a file, or the one in config/ that `shipped` gives for its name."""
    paths, (_, _, beside, *above) = [name], Path(__file__).parents
    if file := shipped.get(str(name).removesuffix(".yaml")):
        # The shipped files are beside the package in a checkout, and under the prefix in an installation.
        paths += [beside / "config" / file, *(prefix / "share/hetpr_ros/config" / file for prefix in above)]
    for path in paths:
        if path.is_file():
            return path
    raise HetprError(f"there is no file {name}; give a YAML file, or the shipped `{'` or `'.join(shipped)}`")


def load_yaml(path: Path) -> dict[str, Any]:
    from ruamel.yaml import YAML, YAMLError  # YAML 1.2: 1e2 is a number, and a repeated key an error

    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes()) or {}
    except YAMLError as error:
        raise HetprError(f"{path} is not valid YAML: {one_line(error)}") from error
    if not isinstance(content, dict):
        raise HetprError(f"{path} must hold lines of the form `name: value`")
    return content


def name_list(key: str, value: Any) -> list[str]:
    """Return the names that a YAML key lists, each once."""
    if not isinstance(value, list) or not value or not all(isinstance(name, str) for name in value):
        raise HetprError(f"{key} is {value!r}; it must be a list of names, in quotes if they are numbers")
    return list(dict.fromkeys(value))
