"""What a training run keeps in its folder: the checkpoint and the curves."""

import csv
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure

from ..errors import HetprError
from ..methods.logg3d.network.model import Network, read_tensors, write_tensors
from ..support.files import atomic_write
from ..support.kernels import Array
from .recipe import Recipe

WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
FORMAT = "hetpr logg3d checkpoint 1"


class Epoch(NamedTuple):
    epoch: int
    seconds: float
    learning_rate: float
    descriptor_loss: float
    local_loss: float
    held_out_recall: float | None


@dataclass
class Progress:
    """How far a run is."""

    basis: dict[str, Any]  # the settings and data that it must be continued with
    epochs: list[Epoch] = field(default_factory=list)
    tuples: int = 0  # done in the current epoch
    losses: list[float] = field(default_factory=lambda: [0.0, 0.0])  # summed over those tuples
    seconds: float = 0.0

    @property
    def best(self) -> Epoch | None:
        """The latest epoch with the highest held-out recall; the latest of all if nothing is held out."""
        return max(self.epochs, key=lambda row: (row.held_out_recall or 0, row.epoch), default=None)

    @property
    def stalled(self) -> int:
        """The number of epochs since held-out recall last rose."""
        recalls = [row.held_out_recall for row in self.epochs if row.held_out_recall is not None]
        return len(recalls) - 1 - recalls.index(max(recalls)) if recalls else 0


class State(NamedTuple):
    """What steps change, and what reading a checkpoint fills."""

    network: Network
    adam: torch.optim.Adam
    seen: Array


def write_checkpoint(path: Path, state: State, progress: Progress) -> None:
    tensors = {**state.network.backbone.state_dict(), "seen": torch.from_numpy(state.seen)}
    for number, moments in state.adam.state_dict()["state"].items():
        tensors |= {f"adam/{number}/{name}": tensor for name, tensor in moments.items()}
    write_tensors(path, tensors, FORMAT, asdict(progress))


def read_checkpoint(path: Path, state: State, basis: dict[str, Any]) -> Progress:
    remedy = "choose another -o to start afresh"
    tensors, notes = read_tensors(path.read_bytes(), FORMAT, str(path), remedy)
    began = Recipe().flat() | notes["basis"]  # a setting newer than the checkpoint was at its default
    for name, value in basis.items():
        if (before := began.get(name, value)) != value:
            raise HetprError(f"{path} was trained with {name} {before}, not {value}; restore it, or {remedy}")
    state.network.take(tensors, str(path))
    state.seen[:] = tensors["seen"].numpy()
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key in (key for key in tensors if key.startswith("adam/")):
        _, number, name = key.split("/")
        moments.setdefault(int(number), {})[name] = tensors[key].clone()
    state.adam.load_state_dict(state.adam.state_dict() | {"state": moments})
    notes["epochs"] = [Epoch(*row) for row in notes["epochs"]]
    return Progress(**notes)


def clear_drafts(folder: Path) -> None:
    """Remove what a killed run left half written, and nothing else that the folder may hold."""
    for name in (WEIGHTS, CHECKPOINT, "curves.*"):
        for draft in folder.glob(f".{name}.*.part"):
            draft.unlink()


def write_curves(folder: Path, epochs: list[Epoch], kind: str) -> None:
    """`kind` names the loss on descriptors."""
    titles = {name: name for name in Epoch._fields} | {"descriptor_loss": f"{kind}_loss"}
    with atomic_write(folder / "curves.csv", text=True) as file:
        rows = ([None if value is None else f"{value:.6g}" for value in row] for row in epochs)
        csv.writer(file).writerows([titles.values(), *rows])
    names = [name for name in Epoch._fields[3:] if getattr(epochs[0], name) is not None]
    figure = Figure((3.6 * len(names), 3), tight_layout=True)
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        axes.plot([row.epoch for row in epochs], [getattr(row, name) for row in epochs], ".-")
        axes.set(xlabel="epoch", title=titles[name].replace("_", " "), ylim=(0, None))
        axes.grid(alpha=0.3)
    with atomic_write(folder / "curves.png") as file:
        figure.savefig(file, format="png")
