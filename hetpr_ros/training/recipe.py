"""What to train on and how, as read from YAML. config/train_helipr.yaml explains each key."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import HetprError
from ..methods.logg3d.network.inputs import InputSettings
from ..methods.logg3d.network.outputs import OutputSettings
from ..settings import LEARNED, PLACE_SPACING, RIGHT_WITHIN, Settings
from ..support.declarations import Group, setting
from ..support.yaml_files import find_yaml, load_yaml, name_list

SHIPPED = {"helipr": "train_helipr.yaml", "drive": "train_drive.yaml", "drive_max": "train_drive_max.yaml"}
# These may change between a run and its continuation, as they shape no step.
ADJUSTABLE = ("epochs", "patience", "checkpoint_seconds", "whiten", "source", "topic", "truth")


@dataclass(frozen=True)
class TupleSettings:
    positives: int = setting(2, "clouds of the anchor's place", 1, 100)
    negatives: int = setting(9, "clouds of other places, besides the one other negative", 1, 100)
    hard: int = setting(0, "of those, how many are drawn from the clouds that looked most alike", 0, 100)
    positive_within: float = setting(RIGHT_WITHIN, "of the anchor, m", 0.01, 1000)
    negative_beyond: float = setting(20.0, "from the anchor and the positives, m", 0.01, 10_000)


@dataclass(frozen=True)
class LossSettings:
    margin: float = setting(0.5, "by which negatives must be further from the anchor than positives", 0, 4)
    other_margin: float = setting(0.3, "the same, from the other negative", 0, 4)
    lazy: bool = setting(False, "count only the hardest negative")
    temperature: float = setting(0.0, "above 0, a contrastive loss replaces the quadruplet loss", 0, 10)
    local_weight: float = setting(1.0, "of the local consistency loss", 0, 1000)
    match_within: float = setting(0.1, "points this near each other correspond, m", 0.001, 5)


@dataclass(frozen=True)
class AugmentSettings:
    yaw: float = setting(0.0, "turn each cloud by up to this either way, degrees", 0, 180)
    shift: float = setting(0.0, "and move it by up to this along x and y, m", 0, 20)


@dataclass(frozen=True)
class AdamSettings:
    learning_rate: float = setting(1e-3, "at the start", 0, 1)
    decay_epochs: int = setting(10, "divide the rate by 10 after every so many epochs", 1)
    beta1: float = setting(0.8, "momentum", 0, 0.999)


@dataclass(frozen=True)
class Recipe(Group):
    LISTED_BY = "config/train_helipr.yaml"

    source: str = setting("{sequence}", "a HeLiPR folder or a bag, under the root")
    topic: str = setting("{sensor}", "the sensor of a HeLiPR folder, or a bag's topic")
    truth: str = setting("ground_truth", "a HeLiPR folder's own poses, a topic, or a file under the root")
    spacing: float = setting(1.0, "between clouds, m", 0, 1000)
    held_out: float = setting(0.1, "share of each super sequence's ground that only validates", 0, 0.5)
    place_spacing: float = setting(PLACE_SPACING, "between held-out clouds, m", 0, 1000)
    epochs: int = setting(50, "at most", 1)
    anchors: int = setting(5000, "tuples in an epoch", 1)
    patience: int = setting(10, "stop after so many epochs without a better held-out recall", 1)
    checkpoint_seconds: float = setting(300.0, "between checkpoints within an epoch")
    seed: int = setting(0, "of the first weights and of the tuples", 0, 2**31)
    quiet_start: bool = setting(False, "begin with the voxel branch turned down, which learns sooner")
    whiten: bool = setting(False, "fit a whitening of the descriptors when the run ends")
    tuples: TupleSettings = TupleSettings()
    loss: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()
    adam: AdamSettings = AdamSettings()
    inputs: InputSettings = InputSettings()
    outputs: OutputSettings = OutputSettings()
    settings: Settings = Settings(method=LEARNED, anchor="first", level="never")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tuples.negative_beyond <= self.tuples.positive_within:
            raise HetprError("tuples.negative_beyond must be greater than tuples.positive_within")
        if self.tuples.hard > self.tuples.negatives:
            raise HetprError("tuples.hard must be at most tuples.negatives")
        if self.loss.temperature and self.tuples.positives != 1:
            raise HetprError("the contrastive loss takes pairs; set tuples.positives to 1")
        if self.inputs.remove_ground and self.inputs.clearance and not self.settings.levelled:
            raise HetprError("inputs.clearance needs level clouds; set settings.level to always")
        if self.settings.method != LEARNED or self.settings.weights:
            raise HetprError(f"only {LEARNED} is trained, from scratch; take method and weights out")


class Dataset(NamedTuple):
    root: Path | None
    sequences: list[list[str]]  # each inner list is a super sequence, whose poses share one frame
    sensors: list[str]


def read_recipe(name: Path) -> tuple[Recipe, Dataset]:
    """Read a file, or the shipped one of that name. Its `root` counts from the file's folder."""
    path = find_yaml(name, SHIPPED)
    values = load_yaml(path)
    root, sequences, sensors = (values.pop(key, None) for key in Dataset._fields)
    if not isinstance(root, str | None):
        raise HetprError(f"root is {root!r}; it must be a folder's name, in quotes if it is a number")
    if not isinstance(sequences, list | None):
        raise HetprError(f"sequences is {sequences!r}; it must be a list, such as [[DCC04, DCC05], KAIST04]")
    groups = [name_list("sequences", own if isinstance(own, list) else [own]) for own in sequences or []]
    if len({name for group in groups for name in group}) < sum(map(len, groups)):
        raise HetprError("a sequence is listed more than once; keep each in one super sequence")
    folder = None if root is None else path.parent / Path(root).expanduser()
    return Recipe().updated(values), Dataset(folder, groups, name_list("sensors", sensors) if groups else [])
