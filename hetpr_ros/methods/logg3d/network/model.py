"""The whole network, and its weights as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ....errors import HetprError, one_line
from ....support.files import atomic_write
from ....support.kernels import Array
from .backbone import FEATURES, Backbone
from .grids import Batch
from .inputs import InputSettings
from .pooling import pool

DIMENSIONS = FEATURES**2
FORMAT = "hetpr logg3d weights 1"
HOW_TO_TRAIN = "train some with `hetpr train drive --source BAG --poses TOPIC` or `hetpr train helipr`"


class Network(torch.nn.Module):
    def __init__(self, inputs: InputSettings | None = None) -> None:
        super().__init__()
        self.inputs, self.backbone = inputs or InputSettings(), Backbone()

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each cloud's descriptor, and each point's local features."""
        features = self.backbone(batch)
        return pool(features, batch.clouds), features

    @torch.no_grad()
    def describe(self, prepared: Array) -> Array:
        """Return the descriptor of a prepared cloud; zeros if it is empty. Call `eval` first."""
        if not len(prepared):
            return np.zeros(DIMENSIONS, np.float32)
        return self(Batch([prepared], self.inputs.voxel))[0][0].cpu().numpy()

    def save(self, path: Path) -> None:
        write_tensors(path, self.backbone.state_dict(), FORMAT, self.inputs.flat())

    def take(self, tensors: Mapping[str, Tensor], label: str) -> None:
        """Replace the weights, which must be complete and finite."""
        own = self.backbone.state_dict()
        for name, tensor in own.items():
            if name not in tensors or tensors[name].shape != tensor.shape:
                raise HetprError(f"{label} lacks {name} of shape {list(tensor.shape)}; {HOW_TO_TRAIN}")
            if not tensors[name].isfinite().all():
                raise HetprError(f"{label} holds values in {name} that are not finite; {HOW_TO_TRAIN}")
        self.backbone.load_state_dict({name: tensors[name] for name in own})
        self.train(self.training)


def load_network(data: bytes, label: str, device: str = "cpu") -> Network:
    """Return the network of a weights file's content, ready to describe."""
    remedy = "give the weights.safetensors of `hetpr train`, or convert it with `hetpr import-weights`"
    tensors, inputs = read_tensors(data, FORMAT, label, remedy)
    network = Network(InputSettings().updated(inputs))
    network.take(tensors, label)
    return network.to(find_device(device)).eval()


def find_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise HetprError(f"the device is {name!r}; it must be one of auto, cpu, cuda")
    if name == "cuda" and not torch.cuda.is_available():
        raise HetprError("PyTorch finds no GPU; install its CUDA build, or choose the device cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], kind: str, notes: dict) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(on_cpu, {kind: json.dumps(notes)}))


def read_tensors(data: bytes, kind: str, label: str, remedy: str) -> tuple[dict[str, Tensor], dict]:
    """Return the tensors and the notes that `write_tensors` stored as this kind of file."""
    try:
        tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return tensors, dict(json.loads(header["__metadata__"][kind]))
    except safetensors.SafetensorError as error:
        raise HetprError(f"{label} is not a whole safetensors file ({one_line(error)}); {remedy}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise HetprError(f"{label} is not marked as {kind!r}; {remedy}") from error
