"""Run by test_cuda.py in processes of their own, since numba chooses between CUDA and its simulator at import."""

import importlib
import pkgutil
import sys
from types import SimpleNamespace

import numpy as np

import lumipiv
from lumipiv.flow.mesh import Mesh
from lumipiv.flow.solver import Solver
from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph
from lumipiv.imaging.chance import keys_for
from lumipiv.imaging.film import Film
from lumipiv.kernels import cuda
from lumipiv.kernels.kernel import Kernel
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar import frames as prepared
from lumipiv.planar import network
from lumipiv.planar.dense import Pass, Plan, estimate_dense
from lumipiv.planar.warp import deform

SHAPE = 34, 45
EVERY_STEP = Plan(1, (Pass(2, 0, 1), Pass(1, 0, 1), Pass(0, 0.3, 2, (0,), coarse=True)), 1)


def run_every_kernel(device):
    work = Workspace(device)
    frames = photograph(flows.vortex(SHAPE, 20, 16, 15, 0.05) + 0.6)[None]
    mask = np.zeros((1, 1, *SHAPE), bool)
    mask[..., :4, :6] = True
    background = np.full((2, *SHAPE), 2, np.float32)
    fields = estimate_dense(work, frames, background, mask, EVERY_STEP, network.shipped())
    steps = work.upload(np.full((1, 2, *SHAPE), 0.7, np.float32))
    deform(prepared.prepare(work, frames, None, None)[0], steps, steps)
    block = np.array([[-0.5, -0.6], [0.7, -0.5], [0.5, 0.5], [-0.5, 0.4]])
    solver = Solver(work, Mesh(np.linspace(-2, 2, 9), np.linspace(-2, 2, 9), 4), 0.05, [block])
    solver.start(lambda x, y, z: (1, 0.3 * np.cos(z) * np.exp(-(x**2) - y**2), 0))
    forces = solver.advance(0.05)
    results = {"deformed": work.download(steps), "forces": forces, "velocity": solver.velocity()}
    return vars(fields) | results | film_a_sequence(work)


def film_a_sequence(work):
    camera = Camera(density=0.02, jitter=0.1, bits=0)
    keys, placing = work.upload(keys_for(0, range(1))), np.eye(2, 3) / 8
    field = work.upload(np.random.default_rng(0).uniform(0, 2, (1, 2, 3, 5, 3)).astype(np.float32))
    lamp, results = np.full((2, 36, 12), 0.5, np.float32), {}
    for integrate in True, False:
        film = Film((36, 12), camera, 2, 1, frames=3, exposure=0.6 * integrate, integrate=integrate)
        frames = film.record(work, film.follow(work, field, placing, keys), lamp, keys)
        results[f"frames, integrate={integrate}"] = work.download(frames)
    return results | {"truth": work.download(film.truth(work, field, placing, 4))}


def declared_kernels():
    names = [module.name for module in pkgutil.walk_packages(lumipiv.__path__, "lumipiv.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}


def compile_to_ptx():
    import numba.cuda.dispatcher
    from numba import cuda as driver
    from numba import typeof

    numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(8, 0))
    signatures, results = {}, np.zeros(1, np.float32)

    def recording(kernel, array):
        def launch(planes, rows, columns, totals, slot, *arguments):
            signatures[kernel] = tuple(map(typeof, (rows, columns, results, arguments)))
            kernel._on_cpu(planes, rows, columns, totals, slot, *arguments)

        return launch

    Kernel._launcher = recording
    run_every_kernel("cpu")
    missed = declared_kernels() - signatures.keys()
    assert not missed, f"add these to run_every_kernel: {[kernel.body.__name__ for kernel in missed]}"
    jobs = [(cuda.compiled(kernel.body, kernel.tile, kernel.scratch), types) for kernel, types in signatures.items()]
    jobs.append((cuda.adder(), tuple(map(typeof, (results, 1, results[None], 0)))))
    for function, types in jobs:
        ptx, _ = driver.compile_ptx(function.py_func, types, cc=(8, 0))
        assert ".entry" in ptx
    for kernel in signatures:
        assert 4 * (np.prod(kernel.scratch) + cuda.THREADS) <= 48 * 1024, f"{kernel.body.__name__}: too much scratch"
    print(len(jobs), "kernels compiled")


def simulate():
    cuda.THREADS = 3
    expected, found = run_every_kernel("cpu"), run_every_kernel("cuda:0")
    assert np.isfinite(expected["displacement"]).mean() > 0.5
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=2e-3, atol=2e-3, err_msg=name)
    print(len(expected), "results agree")


if __name__ == "__main__":
    {"ptx": compile_to_ptx, "simulate": simulate}[sys.argv[1]]()
