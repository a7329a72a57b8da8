// Colours for values, and the ranges that they span.

function ramp(...stops) {
  const colours = stops.map(rgb);
  return Array.from({ length: 256 }, (_, level) => {
    const place = (level / 255) * (stops.length - 1), below = Math.min(Math.floor(place), stops.length - 2);
    return colours[below].map((low, part) => Math.round(low + (colours[below + 1][part] - low) * (place - below)));
  });
}

export function rgb(hex) {
  return [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
}

export const short = (value) => String(Number(value.toPrecision(3))).replace("-", "−");

export const VIRIDIS = ramp(
  "#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725",
);
export const BLUE_TO_RED = ramp("#a5e3ff", "#2f7fe0", "#333a47", "#e0452f", "#ffd9a0"); // dark where nothing turns, yet no gap
export const LIGHT = ramp("#5b8cff", "#2fd6c3", "#8ff05a", "#fff23d"); // for thin arrows on a dark image
// By status code, as in `lumipiv plot`.
export const STATUSES = [
  [1, "measured", "#009e73"],
  [2, "inferred", "#56b4e9"],
  [3, "masked", "#444444"],
  [4, "hidden", "#f0e442"],
  [5, "failed", "#d55e00"],
];

const ROUND = [1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10];
const MEMORY = 4000; // ms for which a range is kept after it was last needed

// The top of a colour scale. It is a round number that grows at once, and shrinks only when it has long been too wide.
export class Range {
  top = 0;
  #needed = 0;
  #since = 0;

  follow(values) {
    const sample = values.filter((value, index) => index % 3 === 0 && Number.isFinite(value)).map(Math.abs).sort();
    const high = sample[Math.floor(0.995 * sample.length)], now = performance.now();
    if (!high) return;
    this.#needed = Math.max(this.#needed, high);
    const grows = high > 1.1 * this.top;
    if (!grows && now - this.#since < MEMORY) return;
    if (grows || this.#needed < 0.6 * this.top) {
      const decade = 10 ** Math.floor(Math.log10(this.#needed));
      this.top = decade * (ROUND.find((round) => round * decade >= this.#needed) ?? 10);
    }
    [this.#needed, this.#since] = [high, now];
  }
}
