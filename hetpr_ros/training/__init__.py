"""Training LoGG3D-Net: the recipe, the clouds on disk, tuples, losses and the loop."""

from ..methods.logg3d.network import inputs  # noqa: F401  (says how to install PyTorch, before anything here imports it)
