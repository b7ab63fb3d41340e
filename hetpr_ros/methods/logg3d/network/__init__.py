"""LoGG3D-Net (Vidanapathirana et al., 2022) in PyTorch, which is an optional extra."""

from ....errors import HetprError

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise HetprError(
        f"logg3d needs {error.name}, which is not installed; run `pip install '.[torch]'` in the repository"
    ) from error
