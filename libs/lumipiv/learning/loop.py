"""The one training loop: alone, or as one of the workers of a torch.distributed group."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, Self

import torch
from torch import distributed, nn

from lumipiv.errors import LumipivError
from lumipiv.learning.model import Arrays, pack, prefixed, unpack, unprefixed
from lumipiv.learning.optimiser import Optimiser
from lumipiv.learning.tensors import Tensors, mixed_precision, on_device, weights_of, with_weights

WARMING, COOLING = 0.03, 0.6  # shares of the steps over which an annealed rate rises, and falls


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int  # examples in a step, among all the workers
    rate: float
    check_every: int  # steps between a held-out loss and checkpoint, and the next
    patience: int = 20  # checks without a better held-out loss, after which it stops
    anneal: bool = True
    weight_decay: float = 0.0
    clip: float = math.inf  # the gradient's greatest norm
    mixed: bool = True
    orthogonal: bool = False  # Muon for the inner layers, in place of Adam

    def rate_at(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        return self.rate * (min(done / WARMING, 1, (1 - done) / COOLING) if self.anneal else 1)


class Lesson(Protocol):
    """What a network learns from. The network may not mix examples, as batch normalisation does."""

    def examples(self, step: int, slots: range) -> Arrays:
        """Some of a step's batch, along the first axis. Each depends only on the step and its slot."""

    def held_out(self) -> Iterable[Arrays]:
        """Batches that are never trained on, and are the same each time."""

    def loss(self, network: Any, examples: Tensors) -> torch.Tensor:
        """One number for each example."""


@dataclass
class Checkpoint:
    """All that is needed to carry on. Each of `history` has step, samples, seconds, loss and held_out."""

    history: list[dict[str, float]] = field(default_factory=list)
    is_final: bool = False
    arrays: Arrays = field(default_factory=dict, repr=False)

    @property
    def step(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    @property
    def best(self) -> Arrays:
        """The weights that had the least held-out loss."""
        return unprefixed("best", self.arrays)

    def to_bytes(self) -> bytes:
        return pack({"history": self.history, "is_final": self.is_final}, self.arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        card, arrays = unpack(data)
        return cls(card["history"], card["is_final"], arrays)


def fit(
    network: nn.Module,
    lesson: Lesson,
    schedule: Schedule,
    device: torch.device,
    resume: Checkpoint | None = None,
    checked: Callable[[Checkpoint], None] = lambda _: None,
) -> Checkpoint:
    """Trains `network`, and leaves it with its best weights. Every worker calls `checked` after each check."""
    rank, workers = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    slots = range(rank * schedule.batch // workers, (rank + 1) * schedule.batch // workers)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, schedule.weight_decay, schedule.orthogonal)
    state = resume or Checkpoint()
    if resume:
        _restore(network, optimiser, resume)
    while not state.is_final:
        started = time.perf_counter()
        steps = range(state.step, min(state.step + schedule.check_every, schedule.steps))
        network.train()
        total = sum(_step(network, optimiser, lesson, schedule, step, slots, device) for step in steps)
        line = {
            "step": steps.stop,
            "samples": steps.stop * schedule.batch,
            "loss": float(total) / len(steps),
            "held_out": _held_out_loss(network, lesson, schedule, device, rank, workers),
        }
        if not math.isfinite(line["loss"] + line["held_out"]):
            raise LumipivError(f"training diverged before step {steps.stop}. Try another seed, or a larger batch")
        line["seconds"] = round(sum(one["seconds"] for one in state.history[-1:]) + time.perf_counter() - started, 2)
        state = _following(state, line, network, optimiser, schedule)
        checked(state)
    with_weights(network, state.best).eval()
    return state


def _step(
    network: nn.Module,
    optimiser: Optimiser,
    lesson: Lesson,
    schedule: Schedule,
    step: int,
    slots: range,
    device: torch.device,
) -> torch.Tensor:
    """Returns the whole batch's mean loss. Workers may have unequal shares of it, or none."""
    optimiser.zero_grad()
    loss = torch.zeros((), device=device)
    if slots:
        examples = on_device(lesson.examples(step, slots), device)
        with mixed_precision(device, schedule.mixed):
            loss = lesson.loss(network, examples).float().sum() / schedule.batch
        loss.backward()
    loss = loss.detach()
    if distributed.is_initialized():
        gradients = []
        for weights in network.parameters():
            weights.grad = torch.zeros_like(weights) if weights.grad is None else weights.grad
            gradients.append(weights.grad)
        _add_across_workers([loss, *gradients])
    if math.isfinite(schedule.clip):
        nn.utils.clip_grad_norm_(network.parameters(), schedule.clip)
    optimiser.advance(schedule.rate_at(step))
    return loss


def _add_across_workers(tensors: list[torch.Tensor]) -> None:
    """In place, and in one message."""
    flat = torch.cat([one.reshape(-1) for one in tensors])
    distributed.all_reduce(flat)
    for one, summed in zip(tensors, flat.split([one.numel() for one in tensors]), strict=True):
        one.copy_(summed.view(one.shape))


@torch.no_grad()
def _held_out_loss(
    network: nn.Module, lesson: Lesson, schedule: Schedule, device: torch.device, rank: int, workers: int
) -> float:
    network.eval()
    sums = torch.zeros(2, dtype=torch.float64, device=device)
    for index, examples in enumerate(lesson.held_out()):
        if index % workers == rank:
            with mixed_precision(device, schedule.mixed):
                losses = lesson.loss(network, on_device(examples, device))
            sums[0] += losses.double().sum()
            sums[1] += len(losses)
    if distributed.is_initialized():
        _add_across_workers([sums])
    return float(sums[0] / sums[1])


def _following(
    state: Checkpoint, line: dict[str, float], network: nn.Module, optimiser: Optimiser, schedule: Schedule
) -> Checkpoint:
    history, weights = [*state.history, line], weights_of(network)
    since_best = min(range(len(history)), key=lambda back: history[-1 - back]["held_out"])
    arrays = prefixed("network", weights) | prefixed("best", state.best if since_best else weights)
    for index, moments in optimiser.state_dict()["state"].items():
        arrays |= prefixed(f"adam/{index}", {name: one.cpu().numpy().copy() for name, one in moments.items()})
    return Checkpoint(history, line["step"] >= schedule.steps or since_best >= schedule.patience, arrays)


def _restore(network: nn.Module, optimiser: Optimiser, state: Checkpoint) -> None:
    with_weights(network, unprefixed("network", state.arrays))
    for index, weights in enumerate(network.parameters()):
        for name, values in unprefixed(f"adam/{index}", state.arrays).items():
            # The fused step takes the moments to lie in memory as the weights do.
            like = torch.zeros((), device=weights.device) if name == "step" else torch.empty_like(weights)
            optimiser.state[weights][name] = like.copy_(torch.tensor(values))


def record_of(schedule: Schedule, state: Checkpoint) -> dict[str, Any]:
    """What a model's card says of its training."""
    settings = {name: value for name, value in asdict(schedule).items() if value != math.inf}
    return {"schedule": settings, "history": state.history}
