"""Small general kernels on stacks of planes, (N, C, H, W)."""

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, f32, lanes, sync
from lumipiv.kernels.workspace import Workspace

TILE, WIDEST_GAP = 256, 16


@kernel(tile=TILE, scratch=(1, TILE + 4 * WIDEST_GAP))
def _blur(plane: int, row: int, left: int, width: int, scratch: Array, source: Array, target: Array, gap: int) -> None:
    _, channels, rows, columns = source.shape
    n, c = plane // channels, plane % channels
    far_above, above = max(row - 2 * gap, 0), max(row - gap, 0)
    below, far_below = min(row + gap, rows - 1), min(row + 2 * gap, rows - 1)
    first, last = max(left - 2 * gap, 0), min(left + width + 2 * gap, columns)
    skipped = first - left + 2 * gap
    for i in lanes(last - first):
        x = first + i
        outer = source[n, c, far_above, x] + source[n, c, far_below, x]
        inner = source[n, c, above, x] + source[n, c, below, x]
        scratch[0, skipped + i] = outer + f32(4) * inner + f32(6) * source[n, c, row, x]
    sync()
    end = skipped + last - first
    before, after = scratch[0, skipped], scratch[0, end - 1]
    for i in lanes(skipped):
        scratch[0, i] = before
    for i in lanes(width + 4 * gap - end):
        scratch[0, end + i] = after
    sync()
    for i in lanes(width):
        outer = scratch[0, i] + scratch[0, i + 4 * gap]
        inner = scratch[0, i + gap] + scratch[0, i + 3 * gap]
        target[n, c, row, left + i] = (outer + f32(4) * inner + f32(6) * scratch[0, i + 2 * gap]) * f32(1 / 256)


def blur(source: Array, target: Array, gap: int = 1) -> Array:
    """A 5 x 5 binomial filter with taps `gap` apart, so σ = `gap`. Gaps of 1, 2, 4... in turn make a wide Gaussian."""
    _blur((source.shape[0] * source.shape[1], *source.shape[2:]), source, target, gap)
    return target


@kernel()
def _clear(n: int, row: int, left: int, width: int, scratch: Array, target: Array) -> None:
    for c in range(target.shape[1]):
        for i in lanes(width):
            target[n, c, row, left + i] = ZERO


def clear(target: Array) -> Array:
    _clear((target.shape[0], *target.shape[2:]), target)
    return target


def totals(work: Workspace, name: str, planes: int, slots: int = 1) -> Array:
    """Zeros for `Kernel.sum` to add to."""
    return clear(work.array(name, 1, planes, 1, slots)).reshape(planes, slots)
