"""Statistics of the estimated fields beside the truth's, by the functions that users have."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import lumipiv
from lumipiv.analysis.page import Block, Table, percent, picture
from lumipiv.analysis.panels import upper
from lumipiv.analysis.tiles import Scale, Tile, tiled
from lumipiv.planar.field import Status
from paper.study import KINDS, MEAN, Images, Lessons, Study
from paper.views import COLOURS

MODES = 6


def as_result(study: Study, rig: str, velocity: np.ndarray, status: Status) -> xr.Dataset:
    """From (n, 2, h, w) in image order, onto x and y in D."""
    zoom = study.rigs[rig].shape[0] / velocity.shape[2]
    rows, columns = ((np.arange(side) + 0.5) * zoom - 0.5 for side in velocity.shape[2:])
    x, y = study.rigs[rig].to_flow(columns, 0)[0], study.rigs[rig].to_flow(0, rows)[1]
    u, v = velocity[:, :, ::-1].swapaxes(0, 1)
    values = {"u": u, "v": v, "status": np.where(np.isnan(u), Status.MASKED, status).astype(np.uint8)}
    return xr.Dataset({name: (("t", "y", "x"), one) for name, one in values.items()}, {"x": x, "y": y[::-1]})


def _estimated(study: Study, kind: str, rig: str, lacked: bool) -> xr.Dataset:
    return as_result(study, rig, study.estimates(kind, Lessons(rig, lacked), Images(rig, lacked)), Status.INFERRED)


def _relative(found: xr.DataArray, truth: xr.DataArray) -> str:
    return percent(float(np.sqrt(((found - truth) ** 2).sum() / (truth**2).sum())))


def statistics(study: Study, rig: str) -> list[Block]:
    truth = study.tested(Images(rig))["truth"]
    series = {"truth": (as_result(study, rig, truth, Status.MEASURED), {"c": "black", "lw": 2.5})}
    for kind in KINDS:
        for name, style in ("full", ":"), ("lacked", "-"):
            line = {"c": COLOURS[kind], "ls": style}
            series[f"{KINDS[kind]}, {name}"] = _estimated(study, kind, rig, name == "lacked"), line
    series[MEAN] = as_result(study, rig, study.mean_field(rig) + 0 * truth, Status.INFERRED), {"c": "0.5", "ls": "--"}
    figure, found = Figure(figsize=(11, 4), layout="constrained"), {}
    along, spread = figure.subplots(1, 2)
    for name, (result, line) in series.items():
        found[name] = lumipiv.statistics(result, inferred=True)
        centreline = lumipiv.profile(found[name], (result.x[0], 0), (result.x[-1], 0))
        density = lumipiv.pdf(result, "u", bins=70, limits=(-1.3, 2.2), inferred=True).density
        along.plot(centreline.x, centreline.u, label=name, **line)
        spread.plot(density.u, density.where(density > 0), **line)
    along.set(xlabel="x / D", ylabel="mean u / U at y = 0")
    spread.set(xlabel="u / U", ylabel="probability density", yscale="log")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    true = found.pop("truth")
    rows = [
        [name, *(_relative(one[part], true[part]) for part in ("u", "v", "uu", "vv", "uv"))]
        for name, one in found.items()
    ]
    most = upper(abs(true.uv.values), 100)
    scale, shadow = Scale("u'v' / U²", "RdBu_r", -most, most), study.shadow(Images(rig))
    stresses = {"truth": true} | {name: one for name, one in found.items() if name != MEAN}
    return [
        "The statistics are over the test's images, and all but the truth's are of inferred vectors. The table has the "
        "relative L2 error of each over the whole field. The mean field has no stresses, so its error in them is 100%.",
        Table(["error in the", "mean u", "mean v", "u'u'", "v'v'", "u'v'"], rows),
        picture(figure, "The mean velocity along the centreline, and the PDF of u."),
        picture(
            tiled([[Tile(name, one.uv.values[::-1], scale, shadow) for name, one in stresses.items()]]),
            "The Reynolds shear stress.",
        ),
    ]


def modes(study: Study) -> list[Block]:
    rig, shadow = "staggered", study.shadow(Images("staggered"))
    results = {"truth": as_result(study, rig, study.tested(Images(rig))["truth"], Status.MEASURED)}
    results |= {name: _estimated(study, kind, rig, True) for kind, name in KINDS.items()}
    count = min(MODES, study.size.images - 1)
    found = {name: lumipiv.pod(one, "vorticity", modes=count, inferred=True) for name, one in results.items()}
    shapes = {name: one.vorticity.values[:, ::-1] for name, one in found.items()}
    flat = {name: np.nan_to_num(one).reshape(count, -1) for name, one in shapes.items()}
    true, most = flat["truth"], upper(abs(shapes["truth"]), 99.8)
    sizes, scale = np.square(true).sum(1), Scale("vorticity in U / D, at the mode's rms size", "RdBu_r", -most, most)
    tiles = []
    for name, one in found.items():
        signs = np.where((flat[name] * true).sum(1) < 0, -1, 1)[:, None, None]  # a mode's sign means nothing
        titles = [f"mode {mode}: {energy:.1%}" for mode, energy in enumerate(one.energy.values, start=1)]
        tiles.append([Tile(*pair, scale, shadow) for pair in zip(titles, signs * shapes[name], strict=True)])
    rows = {"its share of the true enstrophy's fluctuation": found["truth"].energy.values}
    rows["its part in the shadows"] = np.square(true[:, shadow.ravel()]).sum(1) / sizes
    for name in KINDS.values():
        rows[f"its part in the modes of {name}"] = np.square(true @ np.linalg.qr(flat[name].T)[0]).sum(1) / sizes
    return [
        "POD of the vorticity over the test's lacked images. Modes of like energy mix and change places, so the table "
        "also says how much of each true mode lies in the span of a model's modes. The mean field has none.",
        Table(
            ["true mode", *map(str, range(1, count + 1))], [[name, *map(percent, row)] for name, row in rows.items()]
        ),
        picture(tiled(tiles, list(found)), "The leading modes, each with its share of its own series' fluctuation."),
    ]
