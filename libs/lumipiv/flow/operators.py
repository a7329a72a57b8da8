"""Second-order central differences on the staggered grid. A velocity array is (3 * planes, x, y): all u, v, then w."""

from lumipiv.kernels.kernel import kernel
from lumipiv.kernels.team import ZERO, Array, Real, f32, inline, lanes, larger, smaller

QUARTER = f32(0.25)


@inline
def _exchange(here: Real, behind: Real, ahead: Real, inflow: Real, outflow: Real, spacing: tuple[Real, ...]) -> Real:
    """Convection and diffusion along one axis. Each flow is the sum of the two velocities beside its face."""
    carry = QUARTER * spacing[0]
    return (spacing[2] - outflow * carry) * (ahead - here) - (spacing[1] + inflow * carry) * (here - behind)


@kernel(tile=512, scratch=(1, 512), weight=6)
def predict(
    plane: int,
    row: int,
    left: int,
    width: int,
    rate: Array,
    q: Array,
    result: Array,
    last_rate: Array,
    pressure: Array,
    penalty: Array,
    xs: Array,
    ys: Array,
    zs: tuple[Real, Real, Real],
    new: Real,
    old: Real,
    carried: Real,
) -> Real:
    """A Runge-Kutta stage of a component, by `new` of this rate and `old` of the last. Returns the momentum lost."""
    n = pressure.shape[0]
    c = int(plane >= n) + int(plane >= 2 * n)
    k, i, rows = plane - c * n, row + 1, q.shape[1] - 2
    if c == 0 and i == rows:  # the outlet takes the values from that distance upstream
        for at in lanes(width):
            j = left + at + 1
            result[k, i, j] = q[k, i, j] + carried * (q[k, i - 1, j] - q[k, i, j]) * xs[1, 0, i]
        return ZERO
    down, up, ahead = (k if k else n) - 1, (k + 1 if k + 1 < n else 0), smaller(i + 1, rows)
    # The other cell that this component's face belongs to
    k2, down2 = (up, k) if c == 2 else (k, down)
    i2, j2 = i + int(c == 0), int(c == 1)
    across = xs[c, 0, i], xs[c, 1, i], xs[c, 2, i]
    push = across[0] if c == 0 else zs[0]
    for at in lanes(width):
        j = left + at + 1
        here = q[plane, i, j]
        west, east = q[k, i - 1, j] + q[k2, i2 - 1, j + j2], q[k, i, j] + q[k2, i2, j + j2]
        south, north = q[n + k, i, j - 1] + q[n + k2, i2, j + j2 - 1], q[n + k, i, j] + q[n + k2, i2, j + j2]
        rate[0, at] = _exchange(here, q[plane, i - 1, j], q[plane, ahead, j], west, east, across) + _exchange(
            here, q[plane, i, j - 1], q[plane, i, j + 1], south, north, (ys[c, 0, j], ys[c, 1, j], ys[c, 2, j])
        )
    if n > 1:
        below, above = c * n + down, c * n + up
        for at in lanes(width):
            j = left + at + 1
            under = q[2 * n + down, i, j] + q[2 * n + down2, i2, j + j2]
            over = q[2 * n + k, i, j] + q[2 * n + k2, i2, j + j2]
            rate[0, at] += _exchange(q[plane, i, j], q[below, i, j], q[above, i, j], under, over, zs)
    lost = ZERO
    for at in lanes(width):
        j = left + at + 1
        slope = (pressure[k2, i2, j + j2] - pressure[k, i, j]) * (ys[c, 0, j] if c == 1 else push)
        free = q[plane, i, j] + new * rate[0, at] + old * last_rate[plane, i, j] - (new + old) * slope
        held = free / (f32(1) + (new + old) * penalty[c, i, j])
        result[plane, i, j], last_rate[plane, i, j] = held, rate[0, at]
        lost += free - held
    return lost


@kernel(weight=2)
def divergence(
    k: int, row: int, left: int, width: int, _: Array, q: Array, result: Array, xs: Array, ys: Array, z: Real
) -> None:
    n, i = result.shape[0], row + 1
    down, x = (k + n - 1) % n, xs[2, 0, i]
    for at in lanes(width):
        j = left + at + 1
        result[k, row, left + at] = (
            (q[k, i, j] - q[k, i - 1, j]) * x
            + (q[n + k, i, j] - q[n + k, i, j - 1]) * ys[2, 0, j]
            + (q[2 * n + k, i, j] - q[2 * n + down, i, j]) * z
        )


@kernel(weight=3)
def correct(
    k: int,
    row: int,
    left: int,
    width: int,
    _: Array,
    q: Array,
    pressure: Array,
    potential: Array,
    xs: Array,
    ys: Array,
    z: Real,
    per_time: Real,
) -> None:
    """Takes the potential's gradient from the velocity, and adds the potential to the pressure."""
    n, rows, columns = potential.shape
    i, ahead, up, x = row + 1, smaller(row + 1, rows - 1), (k + 1) % n, xs[0, 0, row + 1]
    for at in lanes(width):
        q[k, i, left + at + 1] -= (potential[k, ahead, left + at] - potential[k, row, left + at]) * x
        pressure[k, i, left + at + 1] += potential[k, row, left + at] * per_time
    for at in lanes(smaller(width, columns - 1 - left)):
        j = left + at + 1
        q[n + k, i, j] -= (potential[k, row, j] - potential[k, row, j - 1]) * ys[1, 0, j]
    for at in lanes(width if n > 1 else 0):
        q[2 * n + k, i, left + at + 1] -= (potential[up, row, left + at] - potential[k, row, left + at]) * z


@kernel(tile=256, scratch=(1, 256), weight=200)
def crossing_rates(
    k: int, _: int, left: int, width: int, most: Array, q: Array, result: Array, xs: Array, ys: Array, z: Real
) -> None:
    """The most cells that the flow crosses in a unit of time, along each line of x."""
    n = result.shape[0]
    for at in lanes(width):
        most[0, at] = ZERO
    for i in range(1, q.shape[1] - 1):
        for at in lanes(width):
            j = left + at + 1
            rate = abs(q[k, i, j]) * xs[2, 0, i] + abs(q[n + k, i, j]) * ys[2, 0, j] + abs(q[2 * n + k, i, j]) * z
            most[0, at] = larger(most[0, at], rate)
    for at in lanes(width):
        result[k, left + at] = most[0, at]
