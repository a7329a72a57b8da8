import numpy as np
from train_planar import field_on

from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.solver import COEFFICIENT, FORCE, STEERED, STIFFNESS, Evidence, Solver
from lumipiv.planar.spline import MARGIN

SHAPE = 72, 100


def give(solver, work, pull):
    evidence = Evidence.of(work, solver.levels[0])
    evidence.information[:] = np.array([3, 1, 2])[:, None, None]
    inside = evidence.pull[0, :, MARGIN : MARGIN + pull.shape[1], MARGIN : MARGIN + pull.shape[2]]
    inside[:2], inside[2] = pull, 2.5
    solver.take(0, evidence)


def test_a_uniform_start_is_uniform_on_every_level():
    solver = Solver(Workspace("cpu"), 1, *SHAPE)
    solver.start_uniform(np.array([[40, -7]], np.float32))
    for level in range(4):
        assert abs(field_on(solver, level) - np.array([40, -7])[:, None, None]).max() < 2e-3


def test_handing_the_force_back_is_the_transpose_of_summing_the_levels():
    rng, work = np.random.default_rng(0), Workspace("cpu")
    solver = Solver(work, 1, *SHAPE)
    pull = rng.standard_normal((2, *solver.levels[0].cells))
    give(solver, work, pull)
    for level in solver.levels:
        coefficients = level.state[0, COEFFICIENT : COEFFICIENT + 2]
        coefficients[:] = rng.standard_normal(coefficients.shape)
        work_done = (coefficients * level.state[0, FORCE : FORCE + 2]).sum()
        np.testing.assert_allclose(work_done, (field_on(solver, 0) * pull).sum(), rtol=1e-3, atol=1e-3)
        coefficients[:] = 0


def test_the_solution_balances_the_evidence_against_the_prior():
    rng, work = np.random.default_rng(0), Workspace("cpu")
    solver = Solver(work, 1, *SHAPE)
    pull = rng.standard_normal((2, *solver.levels[0].cells))
    give(solver, work, pull)
    solver.solve(rng.uniform(-3, 1, (1, 2 * STEERED, 5, 7)).astype(np.float32), 200)
    give(solver, work, pull - np.einsum("ij,jyx->iyx", [[3, 1], [1, 2]], field_on(solver, 0)))
    for level in solver.levels[:4]:
        force, coefficient, stiffness = (level.state[0, first : first + 2] for first in (FORCE, COEFFICIENT, STIFFNESS))
        assert abs(force - stiffness * coefficient).max() < 0.05 * abs(force).max()
