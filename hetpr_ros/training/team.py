"""The processes that train together under torchrun, or the one that trains alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import distributed

from ..errors import HetprError
from ..methods.logg3d.network.model import find_device
from ..support.kernels import Array

LONGEST_WAIT = timedelta(hours=24)  # for the others to read their recordings


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes and reports."""
        return self.rank == 0

    def total(self, values: ArrayLike = 0) -> Array:
        """Wait for every process, and return the sum of their values."""
        if self.size == 1:
            return np.array(values, np.float64)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor)
        return tensor.cpu().numpy()

    def synchronised(self, network: torch.nn.Module) -> torch.nn.Module:
        """Return the network with its gradients averaged over the team."""
        return torch.nn.parallel.DistributedDataParallel(network) if self.size > 1 else network


@contextmanager
def join_team(device_name: str) -> Iterator[Team]:
    device = find_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        if (local := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise HetprError("there are more processes than GPUs; lower torchrun's --nproc-per-node")
        torch.cuda.set_device(device := torch.device("cuda", local))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
