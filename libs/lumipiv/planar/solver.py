"""Finds the most probable field, given what the images say about each cell and a prior.

The field is a sum of splines on cells of 4, 8, 16... pixels, the levels. Each coefficient has a Gaussian prior of its
own, so the spectrum can vary over the image. The linear system is solved by conjugate gradients: an iteration sums the
levels from coarse to fine, weighs the result by the images' information, and hands the force back from fine to coarse.
"""

from dataclasses import dataclass

from lumipiv.kernels.filters import clear, totals
from lumipiv.kernels.kernel import Grid, kernel
from lumipiv.kernels.team import TWO, ZERO, Array, Real, clamp, f32, inline, lanes, rough_exp2, sync
from lumipiv.kernels.workspace import Workspace
from lumipiv.planar.field import CELL
from lumipiv.planar.spline import CENTRE, MARGIN, ORDER, PAD, REFINE, SLOPE, VALUE, displacement, filter_rows

# Planes of a level's state. All but the last are pairs: the stream function's, then the potential's.
COEFFICIENT, FORCE, DIRECTION, STIFFNESS, INFORMATION = 0, 2, 4, 6, 8
STEERED = 6  # levels whose prior is chosen from the data; coarser ones are left free
PRIOR_CELLS = 4  # the prior is given on tiles of this many of the finest cells a side
FREE = f32(11)  # log2 of a free level's prior variance, in px²
RESPONSE = f32(0.25)  # about the stiffness that a unit of information gives one coefficient
DAMPING = f32(1.3)  # each coarser level steps this much less, as the finer ones share its work
TILE = 512


@dataclass(frozen=True)
class Level:
    cells: tuple[int, int]
    grid: Grid  # of its coefficients
    state: Array
    carry: Array  # with a margin: the sum of the levels on the way to the finest, and the force on the way back


@dataclass(frozen=True)
class Evidence:
    """What the images say about each cell: a change δ of its displacement gains pull·δ - δ·information·δ / 2."""

    information: Array  # (N, 3, rows, columns) in px⁻²: across-across, across-down, down-down
    pull: Array  # (N, 3, ...) with a margin: across, down, and the mean of the information's diagonal

    @classmethod
    def of(cls, work: Workspace, level: Level) -> "Evidence":
        pairs, rows, columns = level.grid
        return cls(
            work.array("information", pairs, 3, *level.cells), work.array("pull", pairs, 3, rows + 8, columns + 8)
        )


@inline
def store_pull(pull: Array, n: int, row: int, column: int, across: Real, down: Real, information: Real) -> None:
    y, x = MARGIN + row, MARGIN + column
    pull[n, 0, y, x], pull[n, 1, y, x], pull[n, 2, y, x] = across, down, information


@inline
def _residual(state: Array, n: int, c: int, row: int, x: int) -> tuple[Real, Real]:
    """The force that is left over on a coefficient, and the step that it alone would take."""
    stiffness = state[n, STIFFNESS + c, row, x]
    residual = state[n, FORCE + c, row, x] - stiffness * state[n, COEFFICIENT + c, row, x]
    return residual, residual / (stiffness + RESPONSE * state[n, INFORMATION, row, x])


@inline
def _ratio(sums: Array, n: int, above: int, below: int) -> Real:
    return sums[n, above] / sums[n, below] if sums[n, below] > f32(1e-20) else ZERO


@kernel(tile=TILE, scratch=(2, TILE))
def _sum_levels(
    n: int, row: int, left: int, width: int, scratch: Array,
    state: Array, coarse: Array, carry: Array, sums: Array, iteration: int,
) -> Real:  # fmt: skip
    """Adds a level to the sum of the coarser ones: its next search direction, or before iteration 0 its value."""
    energy = ZERO
    keep = _ratio(sums, n, 2 * iteration, 2 * iteration - 2) if iteration > 0 else ZERO
    top, start, odd = MARGIN + (row >> 1), MARGIN + (left >> 1), row & 1
    for c in range(2):
        for i in lanes(width // 2 + 8):
            total = ZERO
            for t in range(PAD + 1):
                total += REFINE[MARGIN + odd - 2 * t] * coarse[n, c, top + t, start + i]
            scratch[0, i] = TWO * total  # the same slope is twice as much potential in cells half as wide
        sync()
        for i in lanes(width // 2):
            even = uneven = ZERO
            for t in range(PAD + 1):
                even += REFINE[MARGIN - 2 * t] * scratch[0, i + t]
                uneven += REFINE[MARGIN + 1 - 2 * t] * scratch[0, i + t]
            carry[n, c, MARGIN + row, MARGIN + left + 2 * i] = even
            carry[n, c, MARGIN + row, MARGIN + left + 2 * i + 1] = uneven
        sync()
        if iteration < 0:
            for i in lanes(width):
                scratch[1, i] = state[n, COEFFICIENT + c, row, left + i]
        else:
            for i in lanes(width):
                x = left + i
                direction = _residual(state, n, c, row, x)[1] + keep * state[n, DIRECTION + c, row, x]
                energy += state[n, STIFFNESS + c, row, x] * direction * direction
                scratch[1, i] = direction
            for i in lanes(width):
                state[n, DIRECTION + c, row, left + i] = scratch[1, i]
        for i in lanes(width):
            carry[n, c, MARGIN + row, MARGIN + left + i] += scratch[1, i]
    return energy


@kernel(tile=TILE, scratch=(6, TILE + 16))
def _weigh(
    n: int, row: int, left: int, width: int, scratch: Array, carry: Array, information: Array, pull: Array
) -> Real:
    filter_rows(scratch, carry, n, row, CENTRE, left, width)
    sync()
    energy = ZERO
    for i in lanes(width):
        x = left + i
        right, down = displacement(scratch, i, CENTRE)
        scratch[4, i] = information[n, 0, row, x] * right + information[n, 1, row, x] * down
        scratch[5, i] = information[n, 1, row, x] * right + information[n, 2, row, x] * down
        energy += right * scratch[4, i] + down * scratch[5, i]
    for c in range(2):
        for i in lanes(width):
            pull[n, c, MARGIN + row, MARGIN + left + i] = scratch[4 + c, i]
    return energy


@inline
def _absorb(
    n: int, row: int, left: int, width: int, scratch: Array, state: Array, carry: Array, sums: Array, iteration: int
) -> Real:
    """Takes the forces in rows 0 and 1 of `scratch` as one step, or before iteration 0 as new evidence."""
    progress = ZERO
    for c in range(3 if iteration < 0 else 2):
        for i in lanes(width):
            carry[n, c, MARGIN + row, MARGIN + left + i] = scratch[c, i]
        if iteration < 0:
            plane = FORCE + c if c < 2 else INFORMATION
            for i in lanes(width):
                state[n, plane, row, left + i] = scratch[c, i]
        else:
            step = _ratio(sums, n, 2 * iteration, 2 * iteration + 1)
            for i in lanes(width):
                state[n, COEFFICIENT + c, row, left + i] += step * state[n, DIRECTION + c, row, left + i]
            for i in lanes(width):
                state[n, FORCE + c, row, left + i] -= step * scratch[c, i]
            for i in lanes(width):
                residual, change = _residual(state, n, c, row, left + i)
                progress += residual * change
    return progress


@kernel(tile=TILE, scratch=(7, TILE + 16))
def _force_from_cells(
    n: int, row: int, left: int, width: int, scratch: Array,
    pull: Array, state: Array, carry: Array, sums: Array, iteration: int,
) -> Real:  # fmt: skip
    """The transpose of `spline.displacement`, whose slopes are odd and so change sign."""
    for i in lanes(width + 8):
        across = across_slope = down = down_slope = ZERO
        for k in range(ORDER):
            across += VALUE[CENTRE, k] * pull[n, 0, row + k, left + i]
            across_slope += SLOPE[CENTRE, k] * pull[n, 0, row + k, left + i]
            down += VALUE[CENTRE, k] * pull[n, 1, row + k, left + i]
            down_slope += SLOPE[CENTRE, k] * pull[n, 1, row + k, left + i]
        scratch[3, i], scratch[4, i], scratch[5, i], scratch[6, i] = across, across_slope, down, down_slope
    sync()
    for i in lanes(width):
        stream = potential = ZERO
        for k in range(ORDER):
            stream += SLOPE[CENTRE, k] * scratch[5, i + k] - VALUE[CENTRE, k] * scratch[4, i + k]
            potential -= SLOPE[CENTRE, k] * scratch[3, i + k] + VALUE[CENTRE, k] * scratch[6, i + k]
        scratch[0, i], scratch[1, i] = stream, potential
    if iteration < 0:
        sync()
        for i in lanes(width + 8):
            total = ZERO
            for k in range(ORDER):
                total += VALUE[CENTRE, k] * pull[n, 2, row + k, left + i]
            scratch[3, i] = total
        sync()
        for i in lanes(width):
            total = ZERO
            for k in range(ORDER):
                total += VALUE[CENTRE, k] * scratch[3, i + k]
            scratch[2, i] = total
    return _absorb(n, row, left, width, scratch, state, carry, sums, iteration)


@kernel(tile=TILE // 2, scratch=(7, TILE + 16))
def _force_from_finer(
    n: int, row: int, left: int, width: int, scratch: Array,
    fine: Array, state: Array, carry: Array, sums: Array, iteration: int,
) -> Real:  # fmt: skip
    """The transpose of the refinement in `_sum_levels`."""
    for c in range(3 if iteration < 0 else 2):
        gain = TWO if c < 2 else DAMPING
        for i in lanes(2 * width + 16):
            total = ZERO
            for k in range(ORDER + 1):
                total += REFINE[k] * fine[n, c, 2 * row + k, 2 * left + i]
            scratch[6, i] = gain * total
        sync()
        for i in lanes(width + 8):
            scratch[4, i], scratch[5, i] = scratch[6, 2 * i], scratch[6, 2 * i + 1]
        sync()
        for i in lanes(width):
            total = ZERO
            for k in range(PAD + 1):
                total += REFINE[2 * k] * scratch[4, i + k] + REFINE[2 * k + 1] * scratch[5, i + k]
            scratch[c, i] = total
        sync()
    return _absorb(n, row, left, width, scratch, state, carry, sums, iteration)


@inline
def tile_of(coefficient: int, depth: int, tiles: int) -> int:
    """Which tile of the prior holds a coefficient, `depth` levels above the finest."""
    return clamp(((2 * (coefficient - PAD) + 1) << depth) // (2 * PRIOR_CELLS), 0, tiles - 1)


@kernel(tile=TILE, scratch=(1, TILE))
def _apply_prior(
    n: int, row: int, left: int, width: int, scratch: Array, state: Array, prior: Array, depth: int
) -> Real:
    progress = ZERO
    y = tile_of(row, depth, prior.shape[2])
    for c in range(2):
        for i in lanes(width):
            x = tile_of(left + i, depth, prior.shape[3])
            scratch[0, i] = prior[n, 2 * depth + c, y, x] if depth < STEERED else FREE
        for i in lanes(width):
            state[n, STIFFNESS + c, row, left + i] = rough_exp2(-scratch[0, i])
        for i in lanes(width):
            residual, change = _residual(state, n, c, row, left + i)
            progress += residual * change
    return progress


@kernel()
def _tilt(n: int, row: int, left: int, width: int, scratch: Array, state: Array, steps: Array, middle: float) -> None:
    for i in lanes(width):
        across, down = f32(left + i) - f32(middle), f32(row) - f32(middle)
        state[n, COEFFICIENT + 1, row, left + i] = steps[n, 0] * across + steps[n, 1] * down


class Solver:
    """The levels of a batch of fields, which start at zero. `finest` is the level that the evidence is given on."""

    def __init__(self, work: Workspace, pairs: int, height: int, width: int) -> None:
        # The coarsest cell spans half the image, so that a uniform flow costs only a few coefficients.
        count = max(STEERED + 1, ((max(height, width) - 1) // (2 * CELL)).bit_length() + 1)
        self.levels = [self._level(work, pairs, height, width, index) for index in range(count)]
        self._nothing = work.array("no level", *self.levels[-1].carry.shape)
        self._work, self._sums = work, totals(work, "solver sums", pairs, 2)

    @staticmethod
    def _level(work: Workspace, pairs: int, height: int, width: int, index: int) -> Level:
        cells = -(-height // (CELL << index)), -(-width // (CELL << index))
        rows, columns = cells[0] + 2 * PAD, -(-(cells[1] + 2 * PAD) // 8) * 8
        state = clear(work.array(f"state {index}", pairs, INFORMATION + 1, rows, columns))
        return Level(
            cells, (pairs, rows, columns), state, work.array(f"carry {index}", pairs, 3, rows + 16, columns + 40)
        )

    def start_uniform(self, steps: Array) -> None:
        """Starts from (N, 2) uniform displacements, which conjugate gradients would take long to build exactly."""
        _tilt(self.levels[-1].grid, self.levels[-1].state, steps, float(PAD))

    def take(self, finest: int, evidence: Evidence) -> None:
        """Replaces the evidence by that found at the present field."""
        self.finest, self.evidence = finest, evidence
        self._hand_back(-1)

    def solve(self, prior: Array, iterations: int) -> None:
        """`prior` is (N, 2 STEERED, tile rows, tile columns): log2 of each level's variances, from the finest."""
        finest = self.levels[self.finest]
        # Slot 2i holds iteration i's residual, squared, and slot 2i + 1 the energy of its direction.
        self._sums = totals(self._work, "solver sums", finest.grid[0], 2 * iterations + 2)
        for depth, level in enumerate(self.levels[self.finest :]):
            _apply_prior.sum(
                self._sums, 0, level.grid, level.state, prior, STEERED if level is self.levels[-1] else depth
            )
        for iteration in range(iterations):
            self._sum_up(self.finest, iteration)
            grid = finest.grid[0], *finest.cells
            _weigh.sum(self._sums, 2 * iteration + 1, grid, finest.carry, self.evidence.information, self.evidence.pull)
            self._hand_back(iteration)

    def potentials(self, level: int) -> Array:
        """The whole field as one spline on a level's cells, valid until the solver is next used."""
        self._sum_up(level, -1)
        return self.levels[level].carry

    def _sum_up(self, finest: int, iteration: int) -> None:
        coarse, sums = self._nothing, self._sums
        for level in reversed(self.levels[finest:]):
            _sum_levels.sum(sums, abs(2 * iteration + 1), level.grid, level.state, coarse, level.carry, sums, iteration)
            coarse = level.carry

    def _hand_back(self, iteration: int) -> None:
        step, source, sums = _force_from_cells, self.evidence.pull, self._sums
        for level in self.levels[self.finest :]:
            step.sum(sums, 2 * iteration + 2, level.grid, source, level.state, level.carry, sums, iteration)
            step, source = _force_from_finer, level.carry
