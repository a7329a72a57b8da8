import numpy as np
import pytest

from lumipiv.flow import exact
from lumipiv.flow.case import Case
from lumipiv.flow.mesh import Mesh, mesh_for
from lumipiv.flow.solver import Diverged, Solver
from lumipiv.flow.walls import signed_distance
from lumipiv.kernels.workspace import Workspace

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def closed(mesh, viscosity, flow):
    solver = Solver(Workspace("cpu"), mesh, viscosity, stream=0)
    solver.start(flow)
    return solver


@pytest.mark.parametrize("stretch", [0, 0.2])
def test_taylor_green_converges_at_second_order(stretch):
    errors = []
    for cells in 16, 32, 64:
        faces = exact.box(cells, 2).x
        mesh = Mesh(faces + stretch * np.sin(faces), faces - stretch * np.sin(2 * faces) / 2)
        solver = closed(mesh, 0.05, exact.taylor_green_2d)
        solver.advance(2, longest_step=0.6 / cells)
        x, y = mesh.nodes(0)
        truth = exact.taylor_green_2d(x[:, None], y, 0)[0] * np.exp(-2 * 2 * 0.05)
        errors.append(abs(solver.velocity()[0, 0] - truth)[1:-1, 1:-1].max())
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.1)


def test_3d_taylor_green_loses_the_reference_energy():
    solver = closed(exact.box(32, 3), 1 / 1600, exact.taylor_green_3d)
    for energy in exact.TAYLOR_GREEN_ENERGIES:
        solver.advance(1)
        ours = np.square(solver.velocity()[..., 1:-1, 1:-1], dtype=float).sum(axis=0).mean() / 2
        assert 0.125 - ours == pytest.approx(0.125 - energy, rel=0.03)


def test_a_3d_wake_has_no_divergence_and_its_body_stays_at_rest():
    mesh = mesh_for(Case((SQUARE,), 100, (-1, 2, -1, 1)), 10, 3)
    solver = Solver(Workspace("cpu"), mesh, 0.01, [SQUARE])
    solver.start(lambda x, y, z: (1, np.exp(-((x - 1) ** 2) - y**2) * np.cos(np.pi * z / 2), 0))
    for _ in range(12):
        solver.advance(0.25)
    assert abs(solver.divergence()).max() / 10 < 2e-6  # as a velocity across a cell
    x, y = mesh.nodes(2)
    velocity = solver.velocity()
    assert abs(velocity[:, :, abs(x) < 0.4][..., abs(y) < 0.4]).max() < 0.01 < abs(velocity[2]).max()


@pytest.mark.parametrize("gap", [1.0, 1.03, 1.06, 1.1])
def test_a_wall_between_nodes_has_its_true_friction(gap):
    """Plane Poiseuille flow, whose peak is 1.5 times its mean."""
    walls = [SQUARE * [5, 2] + [2.5, side * (1 + gap / 2)] for side in (-1, 1)]
    mesh = Mesh(np.linspace(-1, 7, 65), np.linspace(-1, 1, 33))
    solver = Solver(Workspace("cpu"), mesh, 0.3, walls)
    solver.start(lambda x, y, z: (1, 0, 0))
    for _ in range(30):
        solver.advance(0.1)
    x, y = mesh.nodes(0)
    truth = 1.5 * 2 / gap * np.maximum(1 - (2 * y / gap) ** 2, 0)
    np.testing.assert_allclose(solver.velocity()[0, 0, np.searchsorted(x, 2.5)][1:-1], truth[1:-1], atol=0.03)


@pytest.mark.parametrize(("place", "slope"), [(0.0, 0), (0.02, 0), (0.05, 0), (0.03, 0.4)])
def test_a_fin_thinner_than_a_cell_lets_nothing_through(place, slope):
    fin = SQUARE * [0.01, 1.2]
    fin[:, 0] += place + slope * fin[:, 1]
    mesh = Mesh(np.linspace(-2, 2.8, 49), np.linspace(-1.6, 1.6, 33))
    solver = Solver(Workspace("cpu"), mesh, 0.05, [fin])
    solver.start(lambda x, y, z: (1, 0, 0))
    solver.advance(0.3)
    solver.advance(0.3)
    x, y = mesh.nodes(0)
    assert solver.velocity()[0, 0, np.searchsorted(x, 0.2), abs(y) < 0.2].mean() < 0  # behind it, the flow turns back


def test_a_flow_that_blows_up_is_an_error():
    solver = closed(exact.box(16, 2), -0.01, exact.taylor_green_2d)
    with pytest.raises(Diverged):
        for _ in range(1000):
            solver.advance(0.25)


@pytest.mark.parametrize("order", [1, -1])
def test_signed_distance_of_a_hollow_corner(order):
    bent = np.array([[0, 0], [2, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]], float)[::order]
    found = signed_distance([bent], np.array([-0.3, 0.25, 1.2]), np.array([-0.4, 1.0, 1.5]), near=1.0)
    np.testing.assert_allclose(found, [[0.5, 0.3, 0.3], [0.4, -0.25, -0.25], [0.4, 0, 0.2]], atol=1e-12)
