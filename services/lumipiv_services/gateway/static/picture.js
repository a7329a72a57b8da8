// Draws a field over its image, with axes and a legend. Places are columns and rows of the whole frame.

import { BLUE_TO_RED, LIGHT, Range, STATUSES, VIRIDIS, rgb, short } from "./scales.js";

const SATURATED = 255, MARK = [255, 43, 214];
const INFERRED = 2, HATCH = 9; // its status, and the CSS px between the lines that mark it
const ARROWS = 32, CLOSEST = 15; // along the picture's longer side, unless they are then fewer CSS px apart
const MARGIN = { left: 46, top: 24, right: 14, bottom: 42 };
const GREYS = Array.from({ length: 256 }, (_, level) => Array(3).fill(Math.round(255 * (level / 255) ** 0.7)));
const STATUS_COLOURS = Object.fromEntries(STATUSES.map(([code, , colour]) => [code, rgb(colour)]));
const LAYERS = {
  speed: { quantity: "speed", colours: VIRIDIS, opacity: 0.8 },
  vorticity: { quantity: "vorticity", colours: BLUE_TO_RED, opacity: 0.85, signed: true },
  vectors: { quantity: "speed", colours: LIGHT },
  status: { opacity: 0.6 },
  image: {},
};

// Reads what snapshot.py writes.
export function decode(bytes) {
  let offset = 4 + new DataView(bytes).getUint32(0, true);
  const view = JSON.parse(new TextDecoder().decode(bytes.slice(4, offset)));
  const next = (Type, { rows, columns }) => {
    const values = new Type(bytes, offset, rows * columns);
    offset += values.byteLength;
    return values;
  };
  for (const name of ["u", "v", "vorticity"]) view[name] = next(Float32Array, view.field);
  view.status = next(Uint8Array, view.field);
  view.greys = next(Uint8Array, view.image);
  view.speed = view.u.map((u, index) => Math.hypot(u, view.v[index]));
  return view;
}

function element(tag, text, colour) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  if (colour) made.style.setProperty("--swatch", colour);
  return made;
}

export class Picture {
  #canvas; #legend; #pen; #view; #ranges; #style;
  #sheet = document.createElement("canvas");

  constructor(canvas, legend) {
    [this.#canvas, this.#legend, this.#pen] = [canvas, legend, canvas.getContext("2d")];
    this.clear();
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  clear() {
    this.#view = null;
    this.#ranges = { speed: new Range(), vorticity: new Range() };
    this.#draw();
  }

  restyle(style) {
    this.#style = style;
    this.#draw();
  }

  show(view) {
    this.#view = view;
    for (const [name, range] of Object.entries(this.#ranges)) {
      if (!this.#style.held || !range.top) range.follow(view[name]);
    }
    this.#canvas.style.setProperty("--aspect", view.frame.columns / view.frame.rows);
    this.#draw();
  }

  #draw() {
    const canvas = this.#canvas, pen = this.#pen, view = this.#view;
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.#legend.classList.toggle("blank", !view);
    if (!view || !width) return;
    const { layer, marked } = this.#style, { quantity, colours, opacity, signed } = LAYERS[layer];
    const top = this.#ranges[quantity]?.top || 1, bottom = signed ? -top : 0;
    const colourOf = (value) => colours[Math.round(255 * Math.min(1, Math.max(0, (value - bottom) / (top - bottom))))];
    this.#explain(bottom, top);

    const { columns, rows } = view.frame;
    const room = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
    const zoom = Math.max(1e-3, Math.min(room[0] / columns, room[1] / rows));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MARGIN.left + (room[0] - zoom * columns) / 2, MARGIN.top + (room[1] - zoom * rows) / 2);
    this.#axes(zoom);
    pen.scale(zoom, zoom);
    pen.beginPath();
    pen.rect(0, 0, columns, rows);
    pen.fillStyle = "#000";
    pen.fill();
    pen.clip();
    pen.translate(0.5, 0.5); // pixel centres are on whole numbers

    this.#paint(view.image, layer === "vectors" ? 0.45 : 1, (index) => GREYS[view.greys[index]]);
    if (layer === "status") this.#paint(view.field, opacity, (index) => STATUS_COLOURS[view.status[index]], false);
    else if (opacity) this.#paint(view.field, opacity, (index) => colourOf(view[quantity][index]));
    if (quantity) this.#hatch(zoom);
    if (marked && view.greys.includes(SATURATED)) {
      this.#paint(view.image, 1, (index) => view.greys[index] === SATURATED && MARK);
    }
    const gap = Math.max((zoom * Math.max(columns, rows)) / ARROWS, CLOSEST);
    if (layer === "vectors") this.#arrows(zoom, gap, top, (speed) => `rgb(${colourOf(speed)})`);
    if (layer === "speed") this.#arrows(zoom, 1.5 * gap, top, () => "#fffd");
  }

  // Where `colourAt` gives nothing, as for NaN, what lies beneath shows.
  #paint({ rows, columns, row, column, down, across }, opacity, colourAt, smooth = true) {
    const pixels = new ImageData(columns, rows), { data } = pixels;
    for (let index = 0; index < rows * columns; index++) {
      const colour = colourAt(index);
      if (!colour) continue;
      data[4 * index] = colour[0];
      data[4 * index + 1] = colour[1];
      data[4 * index + 2] = colour[2];
      data[4 * index + 3] = 255 * opacity;
    }
    Object.assign(this.#sheet, { width: columns, height: rows }).getContext("2d").putImageData(pixels, 0, 0);
    this.#pen.imageSmoothingEnabled = smooth;
    this.#pen.drawImage(this.#sheet, column - across / 2, row - down / 2, columns * across, rows * down);
  }

  // Diagonal lines over the vectors that were inferred.
  #hatch(zoom) {
    const pen = this.#pen, { field, frame, status } = this.#view;
    if (!status.includes(INFERRED)) return;
    pen.save();
    pen.beginPath();
    for (let row = 0; row < field.rows; row++) {
      const line = status.subarray(row * field.columns, (row + 1) * field.columns);
      for (let start = line.indexOf(INFERRED), end; start >= 0; start = line.indexOf(INFERRED, end)) {
        for (end = start; line[end] === INFERRED; ) end++;
        const [left, top] = [field.column + (start - 0.5) * field.across, field.row + (row - 0.5) * field.down];
        pen.rect(left, top, (end - start) * field.across, field.down);
      }
    }
    pen.clip();
    pen.beginPath();
    for (let column = 0; column < frame.columns + frame.rows; column += HATCH / zoom) {
      pen.moveTo(column, 0);
      pen.lineTo(column - frame.rows, frame.rows);
    }
    Object.assign(pen, { lineWidth: 1 / zoom, strokeStyle: "#fff7" }).stroke();
    pen.restore();
  }

  // Every few vectors, scaled so that the fastest reaches the next.
  #arrows(zoom, gap, fastest, colourOf) {
    const pen = this.#pen, { field, u, v, speed } = this.#view;
    const [rowStride, columnStride] = [field.down, field.across].map((step) => Math.ceil(gap / (zoom * step)));
    Object.assign(pen, { lineWidth: 1.7 / zoom, lineCap: "round", lineJoin: "round" });
    for (let row = Math.min(rowStride, field.rows) >> 1; row < field.rows; row += rowStride) {
      for (let column = Math.min(columnStride, field.columns) >> 1; column < field.columns; column += columnStride) {
        const index = row * field.columns + column;
        if (!(speed[index] > 0)) continue;
        const half = (Math.min(speed[index] / fastest, 1.5) * gap) / (2 * zoom);
        const head = Math.min(0.8 * half, 6 / zoom);
        pen.save();
        pen.translate(field.column + column * field.across, field.row + row * field.down);
        pen.rotate(Math.atan2(-v[index], u[index])); // v is upward, and rows run down
        pen.beginPath();
        pen.moveTo(-half, 0);
        pen.lineTo(half, 0);
        pen.moveTo(half - head, -0.55 * head);
        pen.lineTo(half, 0);
        pen.lineTo(half - head, 0.55 * head);
        pen.strokeStyle = colourOf(speed[index]);
        pen.stroke();
        pen.restore();
      }
    }
  }

  // x and y as in a result: from the centre of the bottom left pixel, with y upward.
  #axes(zoom) {
    const pen = this.#pen, { frame: { columns, rows }, pixel, lengthUnit } = this.#view;
    const small = lengthUnit === "m" && pixel * Math.max(columns, rows) < 2;
    const [unit, size] = small ? ["mm", 1000 * pixel] : [lengthUnit, pixel];
    const least = (60 / zoom) * size, decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((round) => round * decade >= least);
    const [width, height] = [columns * zoom, rows * zoom];
    Object.assign(pen, { fillStyle: "#98a2b3", font: "13px system-ui, sans-serif", textBaseline: "middle" });
    for (let tick = 0; tick * step < size * Math.max(columns, rows); tick++) {
      const along = ((tick * step) / size + 0.5) * zoom, label = short(tick * step);
      pen.textAlign = "center";
      if (along < width) {
        pen.fillRect(along - 0.5, height, 1, 5);
        pen.fillText(label, along, height + 15);
      }
      pen.textAlign = "right";
      if (along < height) {
        pen.fillRect(-5, height - along - 0.5, 5, 1);
        pen.fillText(label, -8, height - along);
      }
    }
    pen.fillText(`x (${unit})`, width, height + 32);
    pen.textAlign = "left";
    pen.fillText(`y (${unit})`, 4 - MARGIN.left, -15);
  }

  #explain(bottom, top) {
    const view = this.#view, { layer } = this.#style, { quantity, colours } = LAYERS[layer];
    const part = (id) => this.#legend.querySelector(`#${id}`);
    part("quantity").textContent = {
      speed: `speed (${view.speedUnit})`,
      vorticity: `vorticity (1/${view.speedUnit.split("/")[1]}), anticlockwise positive`,
      image: `first frame of pair ${view.sequence}, ${view.frame.columns} × ${view.frame.rows} px`,
    }[quantity ?? layer] ?? "";
    part("bar").hidden = !colours;
    part("shares").hidden = layer !== "status";
    part("inferred").hidden = !quantity || !view.status.includes(INFERRED);
    if (colours) {
      const stops = colours.filter((_, level) => level % 15 === 0).map((colour) => `rgb(${colour})`);
      part("colours").style.background = `linear-gradient(to right, ${stops})`;
      const ticks = [0, 1, 2, 3, 4].map((quarter) => bottom + ((top - bottom) * quarter) / 4);
      part("ticks").replaceChildren(...ticks.map((tick) => element("li", short(tick))));
    }
    if (layer === "status") {
      const share = (code) => (100 * view.status.filter((status) => status === code).length) / view.status.length;
      part("shares").replaceChildren(
        ...STATUSES.map(([code, name, colour]) => element("li", `${name} ${share(code).toFixed(0)}%`, colour)),
      );
    }
  }
}
