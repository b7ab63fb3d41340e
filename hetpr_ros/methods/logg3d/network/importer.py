"""Reading the checkpoints that LoGG3D-Net's authors released."""

import re
from pathlib import Path

import torch

from ....errors import HetprError
from .inputs import InputSettings
from .model import Network

# From our names to theirs, applied in turn. They number a layer's convolution, norm and ReLU in sequence.
_RENAMINGS = (
    (r"^stem\.0", "stem.first"),
    (r"^stem\.1", "stem.second"),
    (r"^encoder\.(\d)\.blocks\.(\d)", lambda found: f"encoder.{found[1]}.{int(found[2]) + 1}"),
    (r"^encoder\.(\d)", lambda found: f"stage{int(found[1]) + 1}"),
    (r"^decoder\.(\d)", lambda found: f"up{int(found[1]) + 1}"),
    (r"blocks", "1"),
    (r"resize", "0.first"),
    (r"(?<=\d)\.(first|second)", r".net.\1"),
    (r"shortcut", "downsample.first"),
    (r"^branch\.(\d)", r"point_transforms.\1.first"),
    (r"(point_transforms.*)kernel", r"\1weight"),
    (r"first\.norm", "1"),
    (r"second\.norm", "4"),
    (r"first", "0"),
    (r"second", "3"),
    (r"^head", "classifier.0"),
)


def import_checkpoint(path: Path, intensity_limit: float = 1000.0) -> Network:
    """Return the network of a checkpoint. PyTorch's restricted loader builds tensors and runs no code."""
    with path.open("rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # the loader raises whatever a damaged file leads it into
            raise HetprError(
                f"{path} is not a whole PyTorch checkpoint of only tensors and numbers; download it again"
            ) from error
    if not isinstance(content, dict) or not isinstance(theirs := content.get("model_state_dict"), dict):
        raise HetprError(f"{path} has no model_state_dict; give one of LoGG3D-Net's released checkpoints")
    # The authors evaluate on all points, with the ground.
    inputs = InputSettings(points=10**7, remove_ground=False, intensity_limit=intensity_limit)
    network, tensors = Network(inputs), {}
    for name, own in network.backbone.state_dict().items():
        their_name = _their_name(name)
        tensor = theirs.get(their_name, theirs.get(f"module.{their_name}"))
        linear = name.endswith("kernel") and their_name.endswith("weight")
        shape = own[0].T.shape if linear else own.squeeze(0).shape
        if not isinstance(tensor, torch.Tensor) or tensor.shape != shape:
            raise HetprError(
                f"{path} lacks {their_name} of shape {list(shape)}; give a checkpoint of LoGG3D-Net "
                "with 256 dimensions"
            )
        tensors[name] = (tensor.T if linear else tensor).reshape(own.shape)
    network.take(tensors, str(path))
    return network


def _their_name(name: str) -> str:
    for pattern, replacement in _RENAMINGS:
        name = re.sub(pattern, replacement, name)
    return f"spvcnn.{name}"
