"""What to benchmark, as read from YAML. config/helipr.yaml explains each key."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import HetprError
from ...settings import LEARNED, METHODS, PLACE_SPACING, QUERY_SPACING, RIGHT_WITHIN, Settings
from ...support.yaml_files import find_yaml, load_yaml, name_list

TRUTH = "truth"
NO_MOTION = "none"


class Pair(NamedTuple):
    query: str
    map: str

    @property
    def title(self) -> str:
        return f"loop closure in {self.map}" if self.query == self.map else f"{self.query} in {self.map}"


@dataclass(frozen=True)
class Config:
    root: Path
    pairs: list[Pair]
    sensors: list[str] = field(default_factory=lambda: ["Ouster", "Velodyne", "Avia", "Aeva"])
    methods: list[str] = field(default_factory=lambda: list(METHODS))
    title: str = "Place recognition benchmark"
    source: str = "{sequence}"
    topic: str = "{sensor}"
    truth: str = "ground_truth"
    motion: str = TRUTH
    place_spacing: float = PLACE_SPACING
    query_spacing: float = QUERY_SPACING
    radius: float = RIGHT_WITHIN
    exclude_seconds: float = 30.0
    settings: Settings = field(default_factory=lambda: Settings(anchor="first", verify=False))
    weights: str = ""

    def settings_for(self, method: str) -> Settings:
        return self.settings.updated({"method": method, "weights": self.weights if method == LEARNED else ""})


def read_config(name: Path, root: Path | None, weights: Path | None = None) -> Config:
    """Read a file, or the shipped one of that name. Its own `root` and `weights` count from its folder."""
    path = find_yaml(name, {"helipr": "helipr.yaml"})
    values = load_yaml(path)
    known = {declaration.name: declaration for declaration in fields(Config)}
    for key, value in values.items():
        if key not in known:
            raise HetprError(f"{path} has an unknown key {key!r}; the keys are {', '.join(known)}")
        if known[key].default is not MISSING:
            _check_scalar(key, value, known[key].default)
    if root is None:
        if not isinstance(values.get("root"), str):
            raise HetprError("the dataset's folder is not set; give it with --root")
        root = path.parent / Path(values["root"]).expanduser()
    if not root.is_dir():
        raise HetprError(f"there is no folder {root}; give the dataset's with --root")
    values |= {"root": root.resolve(), "pairs": _pairs(values.get("pairs"))}
    for key in {"sensors", "methods"} & set(values):
        values[key] = name_list(key, values[key])
    if weights or values.get("weights"):
        file = weights or path.parent / Path(values["weights"]).expanduser()
        methods = dict.fromkeys([*values.get("methods", METHODS), LEARNED])
        values |= {"weights": str(file.resolve()), "methods": list(methods)}
    changes = values.pop("settings", None) or {}
    if not isinstance(changes, dict) or {"method", "weights"} & set(changes):
        raise HetprError("settings must hold `name: value` lines; `methods` and `weights` go outside it")
    config = Config(**values, settings=Config(root, []).settings.updated(changes))
    for method in config.methods:
        config.settings_for(method)
    return config


def _check_scalar(key: str, value: Any, default: Any) -> None:
    if isinstance(default, str):
        if not isinstance(value, str):
            raise HetprError(f"{key} is {value!r}; it must be text, in quotes if it holds braces")
    elif isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise HetprError(f"{key} is {value!r}; it must be a number from 0 up")


def _pairs(value: Any) -> list[Pair]:
    entries = value if isinstance(value, list) else []
    if not entries or not all(
        isinstance(entry, dict) and set(entry) == set(Pair._fields) for entry in entries
    ):
        raise HetprError("pairs must be a list of entries like `{query: Town01, map: Town03}`")
    name_list("a sequence in pairs", [name for entry in entries for name in entry.values()])
    return list(dict.fromkeys(Pair(**entry) for entry in entries))
