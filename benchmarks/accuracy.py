"""Mean error on generated scenes, beside the best of eight peer tunings for each scene."""

import numpy as np
import peers
from scipy.stats import gmean

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import Camera, photograph

SHAPE = 384, 512
INSIDE = np.s_[..., 4:-4, 4:-4]  # the peers have no vectors nearer the border


def scenes(seed: int) -> dict[str, tuple[np.ndarray, Camera]]:
    rng = np.random.default_rng(seed)

    def eddies(smallest: float, divergent: float = 0.1) -> np.ndarray:
        return flows.eddies(SHAPE, rng, 1.4, smallest, divergent=divergent) + flows.uniform(SHAPE, *rng.normal(0, 2, 2))

    return {
        "uniform": (flows.uniform(SHAPE, *rng.uniform(-8, 8, 2)), Camera()),
        "vortex pair": (flows.vortex(SHAPE, 180, 150, 18, 0.2) + flows.vortex(SHAPE, 330, 230, 30, -0.15), Camera()),
        "shear layer": (flows.shear_layer(SHAPE, 16, 60, 0.3) + flows.uniform(SHAPE, 10, 0), Camera()),
        "2D turbulence": (eddies(20, 0), Camera(density=0.07, crossing=0)),
        "3D turbulence": (eddies(30, 0.27), Camera(crossing=0.15)),
        "sparse": (eddies(60), Camera(density=0.008)),
        "1.4 px particles": (eddies(50), Camera(diameter=1.4)),
        "4.5 px particles": (eddies(50), Camera(diameter=4.5, density=0.025)),
        "noisy": (eddies(50), Camera(read_noise=0.08, shot_noise=0.12, ambient=0.25, crossing=0.15)),
    }


def at_vectors(field: np.ndarray) -> np.ndarray:
    """A field that is given at every pixel, at the centres of 4 px cells."""
    rows, columns = field.shape[1:]
    return field.reshape(2, rows // 4, 4, columns // 4, 4)[:, :, 1:3, :, 1:3].mean((2, 4))


def mean_error(miss: np.ndarray) -> float:
    """A missing vector counts as 1 px off."""
    return float(np.nan_to_num(np.hypot(*miss), nan=1)[INSIDE].mean())


def run(seed: int) -> None:
    print("| scene | fast | balanced | best | OpenPIV's defaults | best peer | gain | within 2 std |")
    print("|---" * 8 + "|")
    gains = []
    for name, (truth, camera) in scenes(seed).items():
        frames = photograph(truth, camera, seed=seed)
        fields = {preset: lumipiv.measure(tuple(frames), preset=preset) for preset in ("fast", "balanced", "best")}
        misses = {
            preset: np.array([field.u, -field.v])[:, ::-1] - at_vectors(truth) for preset, field in fields.items()
        }
        stated = np.array([fields["balanced"].u_std, fields["balanced"].v_std])[:, ::-1]
        usual = mean_error(at_vectors(peers.openpiv(frames, **peers.OPENPIV_DEFAULTS) - truth))
        best, tuning = min((mean_error(at_vectors(peer(frames) - truth)), key) for key, peer in peers.TUNED.items())
        gains.append([best / mean_error(miss) for miss in misses.values()])
        ours = " | ".join(f"{mean_error(miss):.3f}" for miss in misses.values())
        within = (abs(misses["balanced"]) < 2 * stated)[INSIDE].mean()
        print(f"| {name} | {ours} | {usual:.3f} | {best:.3f} ({tuning}) | {gains[-1][1]:.1f} | {within:.0%} |")
    print("\nGeometric mean gain over the best peer: fast {:.2f}, balanced {:.2f}, best {:.2f}".format(*gmean(gains)))
