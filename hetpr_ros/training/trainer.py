"""The training loop. Each step is seeded by its number, so a resumed run goes on as an unbroken one would."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

from ..errors import HetprError
from ..geometry.transforms import inverse
from ..methods.logg3d.network.grids import Batch
from ..methods.logg3d.network.model import DIMENSIONS, Network, load_network
from ..support.progress import progress, say
from .clouds import Clouds, augment
from .losses import Matches, contrastive_loss, local_loss, match_points, quadruplet_loss
from .recipe import ADJUSTABLE, Recipe
from .records import (
    CHECKPOINT,
    WEIGHTS,
    Epoch,
    Progress,
    State,
    read_checkpoint,
    write_checkpoint,
    write_curves,
)
from .team import Team
from .tuples import Miner
from .validation import HeldOut
from .whitening import learn_whitening

log = logging.getLogger(__name__)


class Sample(NamedTuple):
    members: list[int]
    batch: Batch
    matches: Matches | None
    seed: int  # of the dropout


class Trainer:
    def __init__(self, recipe: Recipe, clouds: Clouds, folder: Path, team: Team) -> None:
        self.recipe, self.clouds, self.folder, self.team = recipe, clouds, folder, team
        self.held_out = HeldOut(clouds.positions, clouds.recordings, clouds.groups, recipe)
        self.miner = Miner(clouds.positions, clouds.groups, self.held_out.trainable, recipe.tuples)
        torch.manual_seed(recipe.seed)
        self.network = Network(recipe.inputs, recipe.outputs)
        if recipe.quiet_start:
            self.network.backbone.quieten()
        self.network.to(team.device)  # only now, so that a seed gives the same first weights on any device
        # Each cloud's descriptor as last seen: before this epoch (for hard negatives), and by now.
        self._seen = np.zeros((2, len(clouds.poses) if recipe.tuples.hard else 0, DIMENSIONS), np.float32)
        self.adam = torch.optim.Adam(self.network.parameters(), betas=(recipe.adam.beta1, 0.999), fused=True)
        self._state = State(self.network, self.adam, self._seen)
        basis = {name: value for name, value in recipe.flat().items() if name not in ADJUSTABLE}
        route = hashlib.sha256(np.rint(clouds.positions).astype(np.int64).tobytes()).hexdigest()
        self.progress = Progress(basis | {"data": f"{len(clouds.poses)} clouds on route {route[:8]}"})
        if (folder / CHECKPOINT).exists():
            self.progress = read_checkpoint(folder / CHECKPOINT, self._state, self.progress.basis)
            log.info("resuming in epoch %d after %d tuples", self._epoch + 1, self.progress.tuples)
        elif (folder / WEIGHTS).exists():
            raise HetprError(f"{folder} holds weights but no checkpoint to resume from; choose another -o")
        self._synchronised = team.synchronised(self.network)
        self._saved_at = time.monotonic()

    def run(self, seconds: float = math.inf) -> str:
        """Train until the recipe is done or the time is up, and return which it was."""
        log.info("%d anchors, on %d x %s", len(self.miner.anchors), self.team.size, self.team.device.type)
        outcome = self._train(time.monotonic() + seconds)
        if self.recipe.whiten and self.team.leads:
            self._whiten()
        return outcome

    def _train(self, deadline: float) -> str:
        self.miner.draw(self.miner.anchors[0], np.random.default_rng(0))  # fail before a checkpoint exists
        self._save(weights=False)
        while self._epoch < self.recipe.epochs:
            if self.progress.stalled >= self.recipe.patience:
                return f"held-out recall has not risen for {self.progress.stalled} epochs"
            if not self._train_epoch(deadline):
                self._save(weights=not (self.held_out.clouds and self.progress.epochs))  # or keep the best
                return "the time is up; the same command goes on from here"
            self._end_epoch()
        return f"all {self._epoch} epochs are done"

    @property
    def _epoch(self) -> int:
        return len(self.progress.epochs)

    @property
    def _rate(self) -> float:
        return self.recipe.adam.learning_rate / 10 ** (self._epoch // self.recipe.adam.decay_epochs)

    def _train_epoch(self, deadline: float) -> bool:
        """Do the rest of an epoch, a tuple for each process at a time. Return whether time sufficed."""
        state, team = self.progress, self.team
        self.network.train()
        self.adam.param_groups[0]["lr"] = self._rate
        numbers = [first + team.rank for first in range(state.tuples, self.recipe.anchors, team.size)]
        for sample in progress(self._samples(numbers), f"epoch {self._epoch + 1}", len(numbers)):
            if team.total(time.monotonic() >= deadline):
                return False
            if time.monotonic() - self._saved_at >= self.recipe.checkpoint_seconds:
                self._save(weights=False)
            losses = team.total(self._step(sample))
            if not np.isfinite(losses).all():
                raise HetprError("the loss is not finite; lower adam.learning_rate, and start in another -o")
            state.losses, state.tuples = (losses + state.losses).tolist(), state.tuples + team.size
        return True

    def _samples(self, numbers: Sequence[int]) -> Iterator[Sample]:
        """Yield an epoch's tuples, preparing each while the one before it trains."""
        anchors = np.random.default_rng([self.recipe.seed, self._epoch]).permutation(self.miner.anchors)
        with ThreadPoolExecutor(1) as loader:
            pending = []
            for number in numbers:
                pending.append(loader.submit(self._sample, int(anchors[number % len(anchors)]), number))
                if len(pending) > 1:
                    yield pending.pop(0).result()
            yield from (last.result() for last in pending)

    def _sample(self, anchor: int, number: int) -> Sample:
        rng, loss = np.random.default_rng([self.recipe.seed, self._epoch, number + 1]), self.recipe.loss
        mined = self.miner.draw(anchor, rng, self._seen[0])
        members = self.miner.paired(mined, rng) if loss.temperature else mined.members
        moved = [augment(self.clouds.read(i), self.recipe.augment, rng) for i in members]
        batch, matches = Batch([points for points, _ in moved], self.recipe.inputs.voxel), None
        if loss.local_weight:
            first, second = (batch.points[rows] for rows in batch.clouds[:2])
            T_second_first = inverse(self.clouds.poses[members[1]]) @ self.clouds.poses[members[0]]
            stretch = np.diag([1, 1, self.recipe.inputs.stretch, 1])
            T_second_first = moved[1][1] @ stretch @ T_second_first @ np.linalg.inv(moved[0][1] @ stretch)
            matches = match_points(first, second, T_second_first, loss.match_within, rng)
        return Sample(members, batch, matches, int(rng.integers(2**63)))

    def _step(self, sample: Sample) -> list[float]:
        torch.manual_seed(sample.seed)
        descriptors, features = self._synchronised(sample.batch)
        whole = self._descriptor_loss(descriptors, sample.members)
        first, second = (features[rows] for rows in sample.batch.clouds[:2])
        local = local_loss(first, second, sample.matches) if sample.matches else whole.new_zeros(())
        self.adam.zero_grad()
        (whole + self.recipe.loss.local_weight * local).backward()
        self.adam.step()
        if self.recipe.tuples.hard:
            self._seen[1, sample.members] = descriptors.detach().cpu().numpy()
        return [whole.item(), local.item()]

    def _descriptor_loss(self, descriptors: torch.Tensor, members: list[int]) -> torch.Tensor:
        tuples, loss, positions = self.recipe.tuples, self.recipe.loss, self.clouds.positions[members]
        if not loss.temperature:
            return quadruplet_loss(descriptors, tuples.positives, loss)
        return contrastive_loss(
            descriptors, cdist(positions, positions) > tuples.negative_beyond, loss.temperature
        )

    def _end_epoch(self) -> None:
        state, recall = self.progress, self._validate() if self.held_out.clouds else None
        whole, local = (total / state.tuples for total in state.losses)
        self._count_time()
        state.epochs.append(Epoch(self._epoch + 1, state.seconds, self._rate, whole, local, recall))
        state.tuples, state.losses, self._seen[0] = 0, [0.0, 0.0], self._seen[1]
        if self.team.leads:
            kind = "contrastive" if self.recipe.loss.temperature else "quadruplet"
            write_curves(self.folder, state.epochs, kind)
            tested = "" if recall is None else f", held-out recall@1 {recall:.3f}"
            say(f"epoch {self._epoch}: {kind} loss {whole:.3f}, local loss {local:.3f}{tested}")
        self._save(weights=state.best is state.epochs[-1])

    def _validate(self) -> float:
        network, team, numbers = self.network.eval(), self.team, self.held_out.clouds
        for statistics in network.buffers() if team.size > 1 else []:
            torch.distributed.broadcast(statistics, 0)  # the leader's are the ones that are saved
        descriptors = np.zeros((len(numbers), DIMENSIONS))
        for row in progress(range(team.rank, len(numbers), team.size), "validating"):
            descriptors[row] = network.describe(self.clouds.read(numbers[row]))
        return self.held_out.recall(team.total(descriptors))

    def _whiten(self) -> None:
        """Add a whitening to the saved weights, which may be those of an earlier epoch."""
        path = self.folder / WEIGHTS
        network = load_network(path.read_bytes(), str(path), self.team.device.type)
        if not network.whitening:
            network.whitening = learn_whitening(network, self.clouds, self.miner, self.recipe)
            network.save(path)

    def _save(self, weights: bool) -> None:
        self._count_time()
        if self.team.leads:
            if weights:  # first, so that a run killed in between writes them again
                self.network.save(self.folder / WEIGHTS)
            write_checkpoint(self.folder / CHECKPOINT, self._state, self.progress)

    def _count_time(self) -> None:
        now = time.monotonic()
        self.progress.seconds, self._saved_at = self.progress.seconds + now - self._saved_at, now
