"""The dense estimator: a search for the reach, then Gauss-Newton passes from reduced images to sharpened ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from lumipiv.kernels.team import Array
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import search, support
from lumipiv.planar.evidence import coarsen, gather_evidence
from lumipiv.planar.features import describe
from lumipiv.planar.field import Fields, Preset
from lumipiv.planar.frames import halve, prepare, sharpen
from lumipiv.planar.network import Weights, perceive
from lumipiv.planar.report import report
from lumipiv.planar.solver import STEERED, Solver
from lumipiv.planar.strain import keep_particles_rigid
from lumipiv.planar.warp import warp


@dataclass(frozen=True)
class Pass:
    level: int  # how many times the images are halved
    sharpening: float
    iterations: int  # of the solver, for each prior
    stages: tuple[int, ...] = ()  # the network chooses the prior once for each of these; with none, it is FIRST_PRIOR
    coarse: bool = False  # whether to solve on the next level's cells


@dataclass(frozen=True)
class Plan:
    search_iterations: int
    passes: tuple[Pass, ...]
    error_stage: int


_REACH = Pass(2, 0, 3), *[Pass(1, 0, 3)] * 3
_DETAIL = Pass(1, 0.2, 8, (1,)), Pass(0, 0.15, 10, (2,)), Pass(0, 0.4, 14, (3,)), Pass(0, 0.4, 20, (4,))
PLANS: dict[Preset, Plan] = {
    "fast": Plan(5, (Pass(1, 0, 4), Pass(1, 0, 4), Pass(0, 0, 6, (0,), coarse=True)), 0),
    "balanced": Plan(6, (*_REACH, *_DETAIL), 1),
    "best": Plan(6, (*_REACH, Pass(1, 0, 6), *_DETAIL, Pass(0, 0.4, 30, (5,)), Pass(0, 0.4, 30, (5, 5))), 2),
}

# log2 of each level's variance while the frames are still being brought together, from level 1: loose, like turbulence.
FIRST_PRIOR = np.array([-4, -2, 2, 5, 7, 8, 8, 8], np.float32)


@dataclass(frozen=True)
class Fit:
    """A solved batch, and what it was last steered by."""

    solver: Solver
    stage: int
    features: Array
    prior: Array


@cache
def first_prior(pairs: int, level: int) -> np.ndarray:
    return np.tile(np.repeat(FIRST_PRIOR[level - 1 :][:STEERED], 2)[:, None, None], (pairs, 1, 1, 1))


def estimate_dense(
    work: Workspace,
    frames: np.ndarray,
    background: np.ndarray | None,
    excluded: np.ndarray | None,
    plan: Plan,
    weights: Weights,
    watch: Callable[[Fit], None] = lambda fit: None,
) -> Fields:
    """`watch` is shown every solve that a network steered, which is how the networks are trained."""
    pairs, _, height, width = frames.shape
    image, lighting = prepare(work, frames, background, excluded)
    images = [image, half := halve(work, image), halve(work, half)]

    solver = Solver(work, pairs, height, width)
    search.search(work, images[2], solver)
    solver.solve(work.constant(first_prior(pairs, search.LEVEL)), plan.search_iterations)

    for step in plan.passes:
        level = solver.levels[step.level]
        image = sharpen(work, images[step.level], step.sharpening) if step.sharpening else images[step.level]
        potentials = solver.potentials(step.level)
        warped = warp(work, image, potentials, level.cells, step.level)
        if step.stages:
            keep_particles_rigid(work, warped, potentials, level.cells, step.level)
        evidence = gather_evidence(work, warped, level, 2.0**step.level)
        if step.level == support.LEVEL:
            halves = warped, evidence.information
        if step.coarse:
            evidence = coarsen(work, evidence, solver.levels[step.level + 1])
        solver.take(step.level + step.coarse, evidence)
        if not step.stages:
            solver.solve(work.constant(first_prior(pairs, solver.finest)), step.iterations)
        for stage in step.stages:
            features = describe(work, solver)
            prior = perceive(work, weights, "prior", stage, features)
            solver.solve(prior, step.iterations)
            watch(Fit(solver, stage, features, prior))

    features = describe(work, solver)
    errors = perceive(work, weights, "error", plan.error_stage, features)
    judged = support.judge_support(work, *halves, solver.potentials(support.LEVEL), lighting)
    return report(work, (height, width), solver.finest, solver.potentials(0), prior, features, errors, judged)
