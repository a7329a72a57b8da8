// Draws a training's losses against its steps.

import { short } from "./scales.js";

// Each of `losses` is a step, the loss in training and the held-out loss. The scale is logarithmic if it can be.
export function drawLosses(figure, losses) {
  figure.hidden = !losses.length;
  const key = JSON.stringify(losses);
  if (figure.hidden || figure.drawn === key) return;
  figure.drawn = key;
  const values = losses.flatMap(([, ...both]) => both), last = losses.at(-1);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const scaled = least > 0 ? Math.log : (value) => value;
  const height = (value) => (most > least ? (scaled(most) - scaled(value)) / (scaled(most) - scaled(least)) : 0.5);
  figure.querySelectorAll("polyline").forEach((line, index) => {
    const points = losses.map(([step, ...both]) => `${(100 * step) / last[0]},${100 * height(both[index])}`);
    line.setAttribute("points", [points[0], ...points].join(" ")); // twice, so that a lone check shows as a dot
  });
  const range = `${least > 0 ? "log scale" : "scale"}, ${short(least)} to ${short(most)}`;
  [`loss ${short(last[1])}`, `held out ${short(last[2])}`, range].forEach((text, index) => {
    figure.lastElementChild.children[index].textContent = text;
  });
}
