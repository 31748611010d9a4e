// The controls and the socket. The page says what it shows; the server's view works out the rest.

import { Chart, named } from "./chart.js";

const RUNS_AT_FIRST = 8, CHARTS_AT_FIRST = 8, RECONNECT_MS = 1000;
const PALETTE = [
  "#2563eb", "#ea7317", "#15994f", "#dc2638", "#8b4fd8",
  "#0aa5bd", "#d6449b", "#8a5a3b", "#a39a0b", "#475569",
];

const $ = (id) => document.getElementById(id);
// Maps and sets, never plain objects, where a run called __proto__ would be special.
const charts = new Map();
const chosen = new Set();
let runs = null;
let socket;

function colourOf(number) {
  const goldenAngle = 137.508;
  return PALETTE[number] ?? `oklch(${0.52 + (number % 3) * 0.1} 0.15 ${(number * goldenAngle) % 360})`;
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

function say(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

function show() {
  if (runs === null) return;
  const filter = $("filter").value.trim().toLowerCase();
  const shownRuns = runs.filter((run) => chosen.has(run.name));
  const tags = [];
  let matches = 0;
  for (const chart of charts.values()) {
    const matching = chart.tag.toLowerCase().includes(filter);
    const visible = matching && chart.open;
    chart.element.hidden = !matching;
    chart.show(visible ? shownRuns.filter((run) => run.tags.has(chart.tag)) : []);
    if (matching) matches++;
    if (visible) tags.push(chart.tag);
  }
  for (const run of runs) run.toggle.checked = chosen.has(run.name);
  $("run-count").textContent = `${shownRuns.length}/${runs.length}`;
  const nothing = charts.size ? "No tag contains that text." : "The source has no scalars yet.";
  say("notice", matches ? "" : nothing);
  send({ type: "show", runs: [...chosen], tags, multiplex: $("multiplex").checked });
}

function listRuns(listed) {
  if (charts.size === 0) listed.slice(0, RUNS_AT_FIRST).forEach(({ name }) => chosen.add(name));
  runs = listed.map(({ name, colour: number, tags }) => {
    const row = named("run", name), toggle = row.querySelector("input"), colour = colourOf(number);
    row.style.setProperty("--colour", colour);
    toggle.onchange = () => {
      if (toggle.checked) chosen.add(name);
      else chosen.delete(name);
      show();
    };
    return { name, colour, tags: new Set(tags), row, toggle };
  });
  $("runs").replaceChildren(...runs.map((run) => run.row));

  const tags = [...new Set(listed.flatMap((run) => run.tags))].sort();
  const before = new Map(charts);
  charts.clear();
  tags.forEach((tag, index) => {
    charts.set(tag, before.get(tag) ?? new Chart(tag, index < CHARTS_AT_FIRST, show));
  });
  $("charts").replaceChildren(...[...charts.values()].map((chart) => chart.element));
  show();
}

function showStatus({ gets, posts, refreshing, fellBack, error }) {
  $("requests").textContent = gets + posts;
  $("methods").textContent = `(${posts} POST, ${gets} GET${fellBack ? "; batching unavailable" : ""})`;
  $("refresh").disabled = refreshing;
  $("refresh").textContent = refreshing ? "Refreshing…" : "Refresh";
  say("problem", error ? `The source failed: ${error}. Refresh to try again.` : "");
  if (runs === null) say("notice", refreshing ? "Listing runs…" : "");
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "runs") listRuns(message.runs);
    if (message.type === "status") showStatus(message);
    if (message.type === "series") charts.get(message.tag)?.update(message);
  };
  socket.onclose = () => {
    say("problem", "The dashboard's server is not answering. Reconnecting…");
    $("refresh").disabled = true;
    setTimeout(connect, RECONNECT_MS);
  };
}

$("filter").oninput = $("multiplex").onchange = show;
$("refresh").onclick = () => send({ type: "refresh" });
$("all").onclick = () => {
  runs?.forEach((run) => chosen.add(run.name));
  show();
};
$("none").onclick = () => {
  chosen.clear();
  show();
};
connect();
