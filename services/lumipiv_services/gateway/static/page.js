// Asks the gateway for news while the tab can be seen, and shows it. Users' words only ever go into textContent.

import { drawLosses } from "./losses.js";
import { Picture, decode } from "./picture.js";

const $ = (id) => document.getElementById(id);
const picture = new Picture($("picture"), $("legend"));
const TONES = {
  good: ["good", "live", "healthy", "succeeded"],
  warn: ["low", "high", "waiting", "upscaling", "downscaling", "updating"],
  bad: ["connection lost", "unhealthy", "deploy failed", "failed"],
  busy: ["running"],
};
const TICK = 100; // ms between views
let stream = null; // the summary of the one that is shown
let connected = true;
let failure = "";

async function ask(path) {
  // Not relative to the document, since fetch refuses an address with a password in it.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function every(milliseconds, work) {
  for (;;) {
    if (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
      continue;
    }
    await Promise.all([work().catch(reportError), new Promise((wake) => setTimeout(wake, milliseconds))]);
  }
}

// Keeps up with one part of the shown stream. A request that fails is made again; the overview reports the loss.
function follow(part, milliseconds, show) {
  let shown = null, have = "", due = 0;
  every(TICK, async () => {
    if (!connected || !stream || !stream.pairs) {
      shown = null; // the picture may be cleared meanwhile
      return;
    }
    const { id } = stream;
    if (id !== shown) [shown, have] = [id, ""];
    else if (performance.now() < due) return;
    due = performance.now() + (stream.rate ? milliseconds : 1000) - TICK / 2;
    const response = await ask(`streams/${id}/${part}?have=${encodeURIComponent(have)}`).catch(() => null);
    const body = response?.status === 200 && (await response.arrayBuffer().catch(() => null));
    if (!body || stream?.id !== id) return;
    have = response.headers.get("ETag");
    show(body);
  });
}

// Writes only what has changed, so that a selection survives and a screen reader is not told again.
function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

function badge(element, word) {
  const plain = word.toLowerCase().replaceAll("_", " ");
  write(element, plain);
  element.dataset.tone = Object.keys(TONES).find((tone) => TONES[tone].includes(plain)) ?? "";
}

function resize(list, length, make) {
  while (list.children.length > length) list.lastElementChild.remove();
  while (list.children.length < length) list.append(make());
  return [...list.children];
}

function fill(list, rows) {
  resize(list, rows.length, () => $("row").content.firstElementChild.cloneNode(true)).forEach((item, index) => {
    const [name, value, state, bar, note, figure] = item.children, row = rows[index];
    write(name, row.name);
    write(value, row.value);
    badge(state, row.state);
    write(note, row.note ?? "");
    drawLosses(figure, row.losses ?? []);
    bar.hidden = row.progress === undefined;
    bar.ariaLabel = row.name;
    if (Number.isFinite(row.progress)) bar.value = row.progress;
    else bar.removeAttribute("value");
  });
}

function showStreams(streams) {
  const menu = $("stream"), wanted = menu.value;
  const choices = [
    ["", "Newest stream"],
    ...streams.map(({ id, name, ended }) => [String(id), ended ? `${name} (ended)` : name]),
  ];
  const next =
    streams.find(({ id }) => String(id) === wanted) ?? streams.find(({ ended }) => !ended) ?? streams[0] ?? null;
  if (next && String(next.id) !== wanted) choices[0][1] = `Newest: ${next.name}`;
  resize(menu, choices.length, () => new Option()).forEach((option, index) => {
    option.value = choices[index][0];
    write(option, choices[index][1]);
  });
  const chosen = String(next?.id) === wanted ? wanted : "";
  if (menu.value !== chosen) menu.value = chosen;
  if (next?.id !== stream?.id || next?.name !== stream?.name) {
    picture.clear();
    failure = "";
    $("rig").hidden = true;
  }
  stream = next;
  $("empty").hidden = !!stream;
  $("live").hidden = menu.hidden = !stream;
  if (!stream) return;
  const milliseconds = (seconds) => `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  write($("rate"), stream.ended ? "–" : stream.rate.toFixed(stream.rate < 100 ? 1 : 0));
  write($("latency"), stream.latency ? milliseconds(stream.latency.median) : "–");
  write($("slowest"), stream.latency ? `· 99% in ${milliseconds(stream.latency.p99)}` : "");
  for (const count of ["pairs", "skipped", "failed", "waiting"]) write($(count), stream[count].toLocaleString("en"));
  $("failed").dataset.tone = stream.failed ? "warn" : "";
}

function showState() {
  const [state, notice] = !connected
    ? ["connection lost", "The server does not answer. Trying again…"]
    : !stream
      ? ["no stream", ""]
      : stream.ended
        ? ["ended", "This stream has ended. This is its last pair."]
        : !stream.pairs
          ? ["waiting", "Waiting for the first pair."]
          : stream.rate
            ? ["live", failure && `This pair failed: ${failure}.`]
            : ["waiting", "No pair has been measured for a while."];
  badge($("state"), state);
  write($("notice"), notice);
  $("notice").hidden = !notice;
  document.body.classList.toggle("lost", !connected);
}

function serviceRow({ name, status, replicas, starting, min_replicas: least, max_replicas: most }) {
  const note = [starting && `${starting} starting`, least !== most && `scales from ${least} to ${most}`];
  const value = `${replicas} replica${replicas === 1 ? "" : "s"}`;
  return { name, value, state: status, note: note.filter(Boolean).join(" · ") };
}

function jobRow({ id, kind, name, state, done, total, error, submitted, unit = "", losses }) {
  const time = new Date(submitted * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  return {
    name: name || id,
    value: total ? `${done} of ${total} ${unit}`.trim() : "",
    state,
    losses,
    progress: state === "running" ? done / total : undefined, // not finite while the total is unknown
    note: `${kind} ${id} · ${time}${error ? `\n${error}` : ""}`,
  };
}

async function refresh() {
  const overview = await ask("overview").then((response) => response.json()).catch(() => null);
  connected = !!overview;
  if (overview) {
    showStreams(overview.streams);
    fill($("services"), overview.services.map(serviceRow));
    fill($("jobs"), overview.jobs.map(jobRow));
  }
  showState();
}

function restyle() {
  const layer = document.querySelector("[name=layer]:checked").value;
  picture.restyle({ layer, marked: $("mark").checked, held: $("hold").checked });
}

$("controls").addEventListener("change", restyle);
$("stream").addEventListener("change", refresh);
restyle();
every(500, refresh);
follow("view", TICK, (body) => {
  const view = decode(body);
  failure = view.failure;
  picture.show(view);
  showState();
});
follow("advice", 1000, (body) => {
  const rows = JSON.parse(new TextDecoder().decode(body)).map(({ name, reading, verdict, advice }) => (
    { name: name.replace("_", " "), value: reading, state: verdict, note: advice }
  ));
  fill($("advice"), rows);
  $("rig").hidden = false;
});
