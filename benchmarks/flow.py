"""The flow solver: exact flows, published wakes, and wall time beside lbmpy."""

import os
import time
import tomllib
from pathlib import Path

import numpy as np

import lumipiv
from lumipiv.flow import exact
from lumipiv.flow.plan import plan_for
from lumipiv.flow.solver import Solver
from lumipiv.flow.wake import Wake
from lumipiv.kernels.workspace import Workspace
from lumipiv.rig import read_rig

EXAMPLES = Path(__file__).parents[1] / "examples"
CELLS, LATTICE_SPEED = 20, 0.1  # in D, and cells a step: the most that keeps a lattice nearly incompressible


def square(reynolds: float) -> dict:
    rig = tomllib.loads((EXAMPLES / "square-300.toml").read_text())
    rig["stream"]["reynolds"] = reynolds
    return rig


def exact_flows() -> None:
    errors = []
    for cells in 16, 32, 64:
        solver = Solver(Workspace("cpu"), exact.box(cells, 2), 0.05, stream=0)
        solver.start(exact.taylor_green_2d)
        solver.advance(2, longest_step=0.6 / cells)
        x, y = solver.mesh.nodes(0)
        truth = exact.taylor_green_2d(x[:, None], y, x)[0] * np.exp(-0.2)
        errors.append(abs(solver.velocity()[0, 0] - truth)[1:-1, 1:-1].max())
    orders = np.round(-np.diff(np.log2(errors)), 2)
    print("2D Taylor-Green, largest error on 16, 32 and 64 cells:", *(f"{error:.1e}" for error in errors), orders)
    solver = Solver(Workspace("cpu"), exact.box(64, 3), 1 / 1600, stream=0)
    solver.start(exact.taylor_green_3d)
    for moment, reference in enumerate(exact.TAYLOR_GREEN_ENERGIES, 1):
        solver.advance(1)
        energy = np.square(solver.velocity()[..., 1:-1, 1:-1], dtype=float).sum(axis=0).mean() / 2
        print(f"3D Taylor-Green at t = {moment}: energy {energy:.6f}, reference {reference}")
    print(f"Its largest divergence, as a velocity across a cell: {abs(solver.divergence()).max() * np.pi / 64:.1e}")


def ours(reynolds: float, duration: float) -> float:
    """Seconds for each D/U, once the wake has begun."""
    case = read_rig(square(reynolds)).case()
    wake = Wake(Workspace("cpu"), case, plan_for(case, CELLS, None, "cpu").mesh)
    wake.start(0)
    wake.advance(0, duration)
    start = time.perf_counter()
    wake.advance(duration, 2 * duration)
    return (time.perf_counter() - start) / duration


def lattice(reynolds: float, dimensions: int, steps: int) -> float:
    """The same for lbmpy, on the paper's 20 x 20 (x 4) D: its cheapest collision, in float32, on every core."""
    import pystencils
    from lbmpy import LBMConfig, LBStencil, Method, Stencil
    from lbmpy.boundaries import UBB, FixedDensity, NoSlip
    from lbmpy.lbstep import LatticeBoltzmannStep

    config = pystencils.CreateKernelConfig(default_dtype="float32")
    config.cpu.openmp.enable, config.cpu.openmp.num_threads = True, len(os.sched_getaffinity(0))
    viscosity = LATTICE_SPEED * CELLS / reynolds
    stencil = LBStencil(Stencil.D2Q9 if dimensions == 2 else Stencil.D3Q19)
    flow = LatticeBoltzmannStep(
        (20 * CELLS, 20 * CELLS, 4 * CELLS)[:dimensions],
        periodicity=(False, True, True)[:dimensions],
        lbm_config=LBMConfig(stencil=stencil, method=Method.SRT, relaxation_rate=1 / (3 * viscosity + 0.5)),
        config=config,
    )
    rest, body = (slice(None),) * (dimensions - 1), slice(10 * CELLS, 11 * CELLS)
    flow.boundary_handling.set_boundary(UBB((LATTICE_SPEED, 0, 0)[:dimensions], data_type="float32"), (0, *rest))
    flow.boundary_handling.set_boundary(FixedDensity(1), (-1, *rest))
    flow.boundary_handling.set_boundary(NoSlip(), (body, body, *rest[1:]))
    for axis in range(dimensions):
        flow.data_handling.fill(flow.velocity_data_name, LATTICE_SPEED * (axis == 0), value_idx=axis, ghost_layers=True)
    loop = flow.get_time_loop()
    loop.run(4)
    start = time.perf_counter()
    loop.run(steps)
    return (time.perf_counter() - start) / steps * CELLS / LATTICE_SPEED


def run(seed: int) -> None:
    exact_flows()
    for name, rig in ("square", square(100)), ("circle", EXAMPLES / "circle-100.toml"):
        start = time.perf_counter()
        flow = lumipiv.simulate(rig, seed=seed, device="cpu")
        figures = ", ".join(f"{figure} {flow[figure].item():.3f}" for figure in ("strouhal", "drag", "lift_rms"))
        print(f"{name}, Re 100: {figures}, in {time.perf_counter() - start:.1f} s")
    for reynolds, dimensions, duration, steps, bar in (100, 2, 20, 4000, 2), (300, 3, 4, 60, 12):
        mine, theirs = ours(reynolds, duration), lattice(reynolds, dimensions, steps)
        print(f"{dimensions}D, seconds a D/U: {mine:.3g}, lbmpy {theirs:.3g}: {theirs / mine:.1f} times (bar {bar})")
