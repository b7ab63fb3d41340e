"""The whole network, and its weights as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ....errors import HetprError, one_line
from ....geometry.transforms import planar, transform
from ....support.files import atomic_write
from ....support.kernels import Array
from .backbone import FEATURES, Backbone
from .grids import Batch
from .inputs import InputSettings
from .outputs import OutputSettings, Whitening
from .pooling import pool

DIMENSIONS = FEATURES**2
FORMAT = "hetpr logg3d weights 1"
WHITENING = {"whitening.centre": (DIMENSIONS,), "whitening.matrix": (DIMENSIONS,) * 2, "whitening.scale": ()}
HOW_TO_TRAIN = "train some with `hetpr train drive --source BAG --poses TOPIC` or `hetpr train helipr`"


class Network(torch.nn.Module):
    def __init__(self, inputs: InputSettings | None = None, outputs: OutputSettings | None = None) -> None:
        super().__init__()
        self.inputs, self.backbone = inputs or InputSettings(), Backbone()
        self.outputs = outputs or OutputSettings()
        self.whitening: Whitening | None = None  # which only `describe` applies

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each cloud's descriptor, and each point's local features."""
        features = self.backbone(batch)
        return pool(features, batch.clouds, self.outputs.pooling), features

    @torch.no_grad()
    def describe(self, prepared: Array) -> Array:
        """Return the descriptor of a prepared cloud; zeros if it is empty. Call `eval` first."""
        if not len(prepared):
            return np.zeros(DIMENSIONS, np.float32)
        vector = self(Batch([prepared], self.inputs.voxel))[0][0].cpu().numpy()
        return self.whitening.apply(vector) if self.whitening else vector

    def describe_place(self, prepared: Array) -> Array:
        """Return the descriptors of a prepared cloud at each heading, end to end."""
        yaws = np.linspace(0, 2 * np.pi, self.outputs.headings, endpoint=False)
        return np.concatenate([self.describe(transform(planar(yaw), prepared)) for yaw in yaws])

    def save(self, path: Path) -> None:
        parts = self.whitening._asdict() if self.whitening else {}
        tensors = {f"whitening.{name}": torch.as_tensor(part) for name, part in parts.items()}
        notes = self.inputs.flat() | {"outputs": self.outputs.flat()}
        write_tensors(path, self.backbone.state_dict() | tensors, FORMAT, notes)

    def take(self, tensors: Mapping[str, Tensor], label: str) -> None:
        """Replace the weights, which must be complete and finite."""
        own = self.backbone.state_dict()
        whitening = WHITENING if WHITENING.keys() & tensors.keys() else {}
        for name, shape in ({name: tensor.shape for name, tensor in own.items()} | whitening).items():
            if name not in tensors or tensors[name].shape != shape:
                raise HetprError(f"{label} lacks {name} of shape {list(shape)}; {HOW_TO_TRAIN}")
            if not tensors[name].isfinite().all():
                raise HetprError(f"{label} holds values in {name} that are not finite; {HOW_TO_TRAIN}")
        self.backbone.load_state_dict({name: tensors[name] for name in own})
        parts = [tensors[name].float().numpy() for name in whitening]
        self.whitening = Whitening(*parts) if parts else None
        self.train(self.training)


def load_network(data: bytes, label: str, device: str = "cpu") -> Network:
    """Return the network of a weights file's content, ready to describe."""
    remedy = "give the weights.safetensors of `hetpr train`, or convert it with `hetpr import-weights`"
    tensors, notes = read_tensors(data, FORMAT, label, remedy)
    outputs = OutputSettings().updated(notes.pop("outputs", {}))
    network = Network(InputSettings().updated(notes), outputs)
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
