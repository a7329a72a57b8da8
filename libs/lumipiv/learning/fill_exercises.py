"""Examples for the filler: a view of a true flow, with holes cut in it, and errors like the estimator's."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lumipiv.learning.fill_network import DEEPEST, FEWEST, FillNetwork, smooth
from lumipiv.learning.model import Arrays
from lumipiv.learning.tensors import Tensors

ROWS, COLUMNS = 96, 128  # vectors in an example
_DOWN, _RIGHT = torch.meshgrid(*(torch.arange(side) - (side - 1) / 2 for side in (ROWS, COLUMNS)), indexing="ij")
_PLACES = torch.stack([_RIGHT, _DOWN, torch.ones_like(_DOWN)], -1)
_NOWHERE = (0, 0, 0, -1e3, -1e3, 0)


class Scene(NamedTuple):
    """A true flow that runs roughly to the right, in image axes. Its stream, if it has one, is about 1."""

    velocity: np.ndarray  # (2, h, w)
    solid: np.ndarray  # (h, w)
    body: tuple[float, float] | None  # the column and row of one
    zoom: float  # vectors in the example for each of the scene's
    turn: float  # radians
    noise: float  # of a well-lit vector
    prior: np.ndarray | None = None  # (3, h, w): the rig's mean flow and rms fluctuation
    shadow: np.ndarray | None = None  # (h, w): a hole that the rig is known to have


Draw = Callable[[np.random.Generator], Scene]


@dataclass(frozen=True)
class FillLesson:
    seed: int
    draw: Draw
    draw_held_out: Draw

    def examples(self, step: int, slots: range) -> Arrays:
        return exercises(self.draw, [np.random.default_rng([self.seed, 0, step, slot]) for slot in slots])

    def held_out(self, batches: int = 16) -> Iterable[Arrays]:
        for batch in range(batches):
            yield exercises(self.draw_held_out, [np.random.default_rng([0, 1, batch, slot]) for slot in range(16)])

    @staticmethod
    def loss(network: FillNetwork, examples: Tensors) -> torch.Tensor:
        """The rms error in the holes, and the likelihood of that error, which moves only the stated deviation."""
        filled, holes = network(examples["given"]), examples["holes"]
        weights = holes / (holes.sum((1, 2, 3), keepdim=True) + 20)
        squares = ((filled.velocity - examples["truth"]) / filled.scale).square()
        std = filled.std / filled.scale
        surprise = 2 * torch.log1p(squares.detach() / std.square() / 10) * 3 + std.log()  # Student's, so outliers pass
        return ((squares * weights).sum((1, 2, 3)) + 1e-5).sqrt() + 0.01 * (surprise * weights).sum((1, 2, 3))


@torch.no_grad()
def exercises(draw: Draw, rngs: Sequence[np.random.Generator]) -> Arrays:
    """`given` is the network's input, `truth` the velocity, and `holes` where that is to be found."""
    scenes = [draw(rng) for rng in rngs]
    views, bodies = zip(*map(_view, scenes, rngs), strict=True)
    truth, solid, inside, prior, shadow = torch.cat(views).split([2, 1, 1, 3, 1], 1)
    solid, inside = solid > 0.5, inside > 0.5

    def each(pick: Callable[[np.random.Generator], float]) -> torch.Tensor:
        return torch.tensor([pick(rng) for rng in rngs], dtype=torch.float32).view(-1, 1, 1, 1)

    def random_planes(count: int, cell: int) -> torch.Tensor:
        shape = count, ROWS // cell + 1, COLUMNS // cell + 1
        planes = torch.from_numpy(np.stack([rng.standard_normal(shape, np.float32) for rng in rngs]))
        return functional.interpolate(planes, (ROWS, COLUMNS), mode="bilinear")

    (blobs, patchy), fine = random_planes(2, 12).split(1, 1), random_planes(3, 2)
    shapes = [_shapes(rng, body, scene.shadow is None) for rng, body, scene in zip(rngs, bodies, scenes, strict=True)]
    distances = _distances(torch.tensor(shapes, dtype=torch.float32))
    distances += blobs * each(lambda rng: rng.uniform(0, 6) * (rng.random() < 0.4))
    distances += fine[:, 2:] * each(lambda rng: rng.uniform(0, 1.5) * (rng.random() < 0.4))
    dropped = fine[:, 2:] + patchy / 2 > each(lambda rng: rng.uniform(0.9, 2.2) if rng.random() < 0.25 else 9)
    holes = (distances[:, :2] < 0).any(1, keepdim=True) | dropped | (shadow > 0.5)
    # A mask is not always a body: users also mask what they do not want.
    solid |= (distances[:, 2:] < 0) | (~inside & (each(lambda rng: rng.random()) < 0.2))
    holes &= inside & ~solid
    known = (inside & ~solid & ~holes).float()
    holes &= known.sum((1, 2, 3), keepdim=True) >= FEWEST  # the filler is never asked with less

    # The estimator smooths over what it can see, and is noisier beside what it cannot.
    sums = smooth(torch.cat([truth * known, known], 1))
    sums = torch.where(each(lambda rng: rng.random()) < 0.25, smooth(smooth(sums)), sums)
    lost = (sums[:, :2] / sums[:, 2:].clamp(min=1e-3) - truth) * each(lambda rng: rng.uniform(0, 1.6)) * known
    beside = 1 - smooth(sums[:, 2:])
    level = torch.tensor([scene.noise for scene in scenes], dtype=torch.float32).view(-1, 1, 1, 1)
    level = level * (1 + beside * each(lambda rng: rng.uniform(0, 12))) * (0.4 * patchy).exp()
    std = (level.square() + smooth(lost.square().mean(1, keepdim=True))).sqrt() * each(
        lambda rng: rng.lognormal(0, 0.3)
    )
    is_broad = each(lambda rng: rng.random()) < 0.45  # as where the images are poor, and the estimator cautious
    measured = truth + lost + level * torch.where(is_broad, 1.2 * smooth(random_planes(2, 5)), 1.4 * fine[:, :2])
    given = torch.cat([measured * known, std * known, known, solid.float(), prior], 1)
    return {"given": given.numpy(), "truth": truth.contiguous().numpy(), "holes": holes.float().numpy()}


def _view(scene: Scene, rng: np.random.Generator) -> tuple[torch.Tensor, np.ndarray | None]:
    """The scene's planes as the example sees them, and the body's place there, from the middle."""
    size = np.array(scene.solid.shape[::-1])
    cos, sin = math.cos(scene.turn), math.sin(scene.turn)
    turning = np.array([[cos, -sin], [sin, cos]]) * [1, rng.choice([-1, 1])]  # from the scene's axes to the example's
    slack = np.maximum(size - np.array([COLUMNS, ROWS]) / scene.zoom, 0) / 2 + 8 / scene.zoom
    offset = slack * [rng.uniform(-1, 1), rng.triangular(-1, 0, 1)]
    if scene.body is not None and rng.random() < 0.6:  # where shadows are: on the body, and in the near wake
        wanted = scene.body - (size - 1) / 2 + rng.normal([25 / scene.zoom + 15, 0], [20, 12])
        offset = wanted.clip(-slack, slack)

    def seen(planes: np.ndarray, shift: np.ndarray, beyond: str) -> torch.Tensor:
        placing = torch.tensor(np.c_[turning.T / scene.zoom, offset + shift] * 2 / size[:, None], dtype=torch.float32)
        grid = (_PLACES @ placing.T)[None]
        return functional.grid_sample(torch.from_numpy(planes)[None], grid, "bilinear", beyond, False)[0]

    def upright(vectors: torch.Tensor) -> torch.Tensor:
        return torch.tensordot(torch.tensor(turning, dtype=torch.float32), vectors, 1)

    view = torch.zeros(8, ROWS, COLUMNS)
    planes = np.concatenate([scene.velocity, [scene.solid, np.ones_like(scene.solid)]], dtype=np.float32)
    view[:4] = seen(planes, np.zeros(2), "zeros")
    view[:2] = upright(view[:2]) / view[3].clamp(min=1e-3)
    if scene.prior is not None:  # a real rig is never quite where its description says
        shadow = np.zeros_like(scene.solid) if scene.shadow is None else scene.shadow
        planes = np.concatenate([scene.prior, [shadow]], dtype=np.float32)
        view[4:] = seen(planes, rng.normal(0, 0.7, 2) * (rng.random() < 0.6), "border")
        view[4:6] = upright(view[4:6])
    body = None if scene.body is None else turning @ (scene.body - (size - 1) / 2 - offset) * scene.zoom
    return view[None], body


def _shapes(rng: np.random.Generator, body: np.ndarray | None, needs_one: bool) -> list[tuple[float, ...]]:
    """Two holes and a mask. Each is a wedge: its middle's column and row, its angle, half its length and width, and
    how that width grows along it."""

    def anywhere() -> tuple[float, ...]:
        place = rng.uniform(-0.4, 0.4, 2) * [COLUMNS, ROWS]
        angle = rng.choice([rng.uniform(0, 2 * math.pi), rng.normal(math.pi / 2, 0.05), 0], p=[0.4, 0.5, 0.1])
        width, kind = rng.triangular(0.5, 11, DEEPEST), rng.random()
        if kind < 0.6:  # a strut, or a shadow from outside the view
            return (*place, angle, 1e3, width, rng.normal(0, 0.05))
        if kind < 0.92:
            return (*place, angle, width * rng.uniform(1, 3), width, rng.normal(0, 0.15))
        reach = rng.uniform(12, 44)  # the light ends before the view does
        return (-math.sin(angle) * (reach + 1e2), math.cos(angle) * (reach + 1e2), angle, 1e3, 1e2, 0)

    first: tuple[float, ...] = anywhere() if needs_one or rng.random() < 0.15 else _NOWHERE
    second: tuple[float, ...] = anywhere() if rng.random() < 0.15 else _NOWHERE
    if needs_one and body is not None and (abs(body) < [COLUMNS / 2, ROWS / 2]).all() and rng.random() < 0.45:
        angle = (
            rng.uniform(0, 2 * math.pi) if rng.random() < 0.3 else rng.normal(rng.choice([-1, 1]) * math.pi / 2, 0.1)
        )
        width, taper = rng.uniform(6, 22), rng.uniform(0, 0.2)
        middle = body + 60 * np.array([math.cos(angle), math.sin(angle)])
        first = (*middle, angle, 60 + width * rng.uniform(0, 1.1), width + 60 * taper, taper)  # its shadow and glare
    return [first, second, anywhere() if rng.random() < 0.08 else _NOWHERE]


def _distances(shapes: torch.Tensor) -> torch.Tensor:
    """From (N, shapes, 6), roughly how far each vector is outside each."""
    column, row, angle, length, width, taper = shapes[..., None, None].unbind(2)
    right, down = _RIGHT[:1] - column, _DOWN[:, :1] - row
    along, across = right * angle.cos() + down * angle.sin(), down * angle.cos() - right * angle.sin()
    return torch.maximum(along.abs() - length, across.abs() - width - taper * along)
