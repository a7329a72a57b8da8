"""Trains the planar estimator's two networks on generated scenes, and writes the weights that ship.

The first network is trained through the estimator itself: after each solve that it steered, one more solve (the
adjoint) gives the slope of the field's error with respect to every tile's prior. The second is then fitted to the
errors that are left, and to the difference between two recordings of the same flow, which is the noise.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from perceptron import Perceptron, inputs_of
from safetensors.numpy import save_file
from scenes import Scene, random_scene
from scipy import ndimage, stats

from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import network
from lumipiv.planar.dense import PLANS, Fit, estimate_dense
from lumipiv.planar.features import describe
from lumipiv.planar.field import Fields, Preset, Status
from lumipiv.planar.solver import COEFFICIENT, PRIOR_CELLS, STEERED, STIFFNESS, Evidence, Solver, tile_of
from lumipiv.planar.spline import CENTRE, MARGIN, PAD, SLOPE, VALUE

PRESETS: tuple[Preset, ...] = "fast", "balanced", "balanced", "balanced", "fast", "best"
FREEDOM = 4
WORKSPACES: dict[tuple[object, ...], Workspace] = defaultdict(lambda: Workspace("cpu"))


def measure(scene: Scene, take: int, preset: Preset, weights: network.Weights, watch: object) -> Fields:
    solid = None if scene.solid is None else scene.solid[None, None]
    work = WORKSPACES[scene.frames.shape]
    return estimate_dense(work, scene.frames[take : take + 1], None, solid, PLANS[preset], weights, watch)


def field_on(solver: Solver, level: int) -> np.ndarray:
    rows, columns = solver.levels[level].cells
    stream, potential = solver.potentials(level)[0, :2]

    def slope(plane: np.ndarray, axis: int) -> np.ndarray:
        sloped = ndimage.correlate1d(ndimage.correlate1d(plane, SLOPE[CENTRE], axis), VALUE[CENTRE], 1 - axis)
        return sloped[MARGIN + PAD :, MARGIN + PAD :][:rows, :columns]

    return np.array([slope(stream, 0) + slope(potential, 1), slope(potential, 0) - slope(stream, 1)])


def coarsened(planes: np.ndarray, factor: int) -> np.ndarray:
    *others, rows, columns = planes.shape
    return planes.reshape(*others, rows // factor, factor, columns // factor, factor).mean((-3, -1))


def prior_slope(scene: Scene, fit: Fit) -> tuple[float, np.ndarray]:
    """The mean error, and about the slope of its logarithm with respect to the prior."""
    solver, finest = fit.solver, fit.solver.finest
    miss = field_on(solver, finest) - coarsened(scene.truth, 2**finest)
    scored = coarsened(scene.scored, 2**finest)
    size = np.hypot(*miss) + 1e-6
    error = float((size.clip(0, 1) * scored).sum() / scored.sum())
    # Vectors that are far off have matched the wrong particles, which no prior mends.
    pull = miss / size * scored / scored.sum() / (error + 0.005) / (1 + size**2)

    work = WORKSPACES["adjoint", scene.frames.shape]
    adjoint = Solver(work, 1, *scene.frames.shape[2:])
    evidence = Evidence(solver.evidence.information, Evidence.of(work, adjoint.levels[finest]).pull)
    evidence.pull[:] = solver.evidence.pull
    evidence.pull[0, :2, MARGIN : MARGIN + pull.shape[1], MARGIN : MARGIN + pull.shape[2]] = 1e4 * pull
    adjoint.take(finest, evidence)
    adjoint.solve(fit.prior, 12)

    slope = np.zeros(fit.prior.shape[1:], np.float32)
    for depth in range(STEERED):
        state, response = (each.levels[finest + depth].state[0] for each in (solver, adjoint))
        pair = slice(COEFFICIENT, COEFFICIENT + 2)
        each = state[pair] * response[pair] * state[STIFFNESS : STIFFNESS + 2] * 1e-4
        down, across = (
            np.eye(tiles, dtype=np.float32)[[tile_of(index, depth, tiles) for index in range(size)]]
            for size, tiles in zip(each.shape[1:], slope.shape[1:], strict=True)
        )
        slope[2 * depth : 2 * depth + 2] = down.T @ each @ across
    return error, slope


def train_prior(model: Perceptron, others: network.Weights, scenes: list[Scene], steps: int) -> None:
    rng, errors = np.random.default_rng(0), defaultdict(list)
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, steps, pct_start=0.05, cycle_momentum=False)
    for step in range(1, steps + 1):
        weights = others | model.weights()
        optimiser.zero_grad()
        for preset in PRESETS:
            scene = scenes[rng.integers(len(scenes))].turned(rng)

            def learn(fit: Fit, scene: Scene = scene) -> None:
                error, slope = prior_slope(scene, fit)
                if error > 0.6:  # too few particles can be seen for any prior to help
                    return
                errors[fit.stage].append(error)
                prior = model(inputs_of(fit.features), fit.stage)
                slopes = torch.from_numpy(slope.reshape(len(slope), -1).T) / max(1, 2 * abs(slope).sum())
                beyond = (prior - prior.clamp(network.LOWEST + 2, network.HIGHEST - 1)).square().mean()
                ((prior * slopes).sum() + 0.01 * beyond).backward()

            measure(scene, rng.integers(2), preset, weights, learn)
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(step, *(f"{np.exp(np.log(errors[stage]).mean()):.4f}" for stage in sorted(errors)), flush=True)
            errors.clear()


def error_samples(
    scene: Scene, preset: Preset, weights: network.Weights, rng: np.random.Generator
) -> list[torch.Tensor]:
    """For some tiles: the features, the stage, and one vector's error and noise."""
    fits: list[Fit] = []
    other, fields = (measure(scene, take, preset, weights, fits.append) for take in (0, 1))
    solver = fits[-1].solver
    features = describe(WORKSPACES[scene.frames.shape], solver)
    usable = scene.scored & (fields.status[0] == Status.MEASURED) & (other.status[0] == Status.MEASURED)
    places = np.argwhere(usable)
    rows, columns = places[rng.permutation(len(places))[:150]].T
    span = PRIOR_CELLS << solver.finest
    found = fields.displacement[0][:, rows, columns]
    return [
        inputs_of(features)[rows // span * features.shape[-1] + columns // span],
        torch.full((len(rows),), PLANS[preset].error_stage),
        torch.from_numpy(found - scene.truth[:, rows, columns]).T,
        torch.from_numpy((found - other.displacement[0][:, rows, columns]) / np.float32(np.sqrt(2))).T,
    ]


def surprise(values: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
    """Student's t, so that a rare wild vector does not set the scale, with 68% of it within one deviation."""
    scale = variance / stats.t.ppf(stats.norm.cdf(1), FREEDOM) ** 2
    return (0.5 * scale.log() + (FREEDOM + 1) / 2 * torch.log1p(values.square() / (FREEDOM * scale))).mean()


def train_error(model: Perceptron, samples: list[list[torch.Tensor]], steps: int) -> None:
    inputs, stages, errors, noises = map(torch.cat, zip(*samples, strict=True))
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps)
    for step in range(1, steps + 1):
        batch = torch.randint(len(inputs), (2048,))
        logarithms = model(inputs[batch], stages[batch])
        whole = logarithms.detach().floor()
        noise, lost = ((2**whole * (1 + logarithms - whole)).square()).split(2, dim=1)  # as `rough_exp2`
        loss = surprise(errors[batch], noise + lost) + surprise(noises[batch], noise)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 2000 == 0:
            print(step, f"{loss.item():.3f}", flush=True)


def train(scenes: list[Scene], more_scenes: Iterable[Scene], steps: int, output: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    stages = 1 + max(stage for plan in PLANS.values() for step in plan.passes for stage in step.stages)
    prior = Perceptron("prior", stages, [level - part for level in (-7, -3, 0, 2, 4, 5) for part in (0, 2)])
    error = Perceptron("error", len(PLANS), [-5, -5, -6, -6])
    train_prior(prior, error.weights(), scenes, steps)
    rng, weights = np.random.default_rng(1), prior.weights() | error.weights()
    samples = [error_samples(scene.turned(rng), preset, weights, rng) for scene in scenes for preset in PLANS]
    # Scenes differ more than the vectors of one do, so the errors need more of them.
    samples += [error_samples(scene, preset, weights, rng) for scene, preset in zip(more_scenes, cycle(PRESETS[1:]))]
    train_error(error, samples, 3 * steps)
    save_file(prior.weights() | error.weights(), output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=3000)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--output", type=Path, default=network.WEIGHTS)
    arguments = parser.parse_args()
    scenes = map(random_scene, range(3 * arguments.scenes))
    train(list(islice(scenes, arguments.scenes)), scenes, arguments.steps, arguments.output)
