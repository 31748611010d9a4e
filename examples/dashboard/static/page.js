// The controls and the socket. The page says what it shows; the server's view works out the rest.

import { Chart, named } from "./chart.js";
import { choices, meet, saveChoices } from "./choices.js";
import { shortenNames } from "./labels.js";

const RECONNECT_MS = 1000;
const PALETTE = [
  "#2563eb", "#ea7317", "#15994f", "#dc2638", "#8b4fd8",
  "#0aa5bd", "#d6449b", "#8a5a3b", "#a39a0b", "#475569",
];

const $ = (id) => document.getElementById(id);
let charts = new Map();
let runs = null;
let outage = null; // why nothing at all can be updated
let socket;

function colourOf(number) {
  const goldenAngle = 137.508;
  return PALETTE[number] ?? `oklch(${0.52 + (number % 3) * 0.1} 0.15 ${(number * goldenAngle) % 360})`;
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader repeats it
  $(id).hidden = !text;
}

function show() {
  choices.filter = $("filter").value;
  choices.multiplex = $("multiplex").checked;
  saveChoices();
  if (runs === null) return;
  const filter = choices.filter.trim().toLowerCase();
  const shownRuns = runs.filter((run) => choices.runs.get(run.name));
  const tags = [];
  let matches = 0;
  for (const chart of charts.values()) {
    const matching = chart.tag.toLowerCase().includes(filter), open = choices.charts.get(chart.tag);
    chart.element.hidden = !matching;
    chart.show(matching && open ? shownRuns.filter((run) => run.tags.has(chart.tag)) : [], open);
    if (matching) matches++;
    if (matching && open) tags.push(chart.tag);
  }
  for (const run of runs) run.toggle.checked = choices.runs.get(run.name);
  $("run-count").textContent = `${shownRuns.length}/${runs.length}`;
  const nothing = charts.size ? "No tag contains that text." : "The source has no scalars yet.";
  say("notice", matches ? "" : nothing);
  send({ type: "show", runs: shownRuns.map((run) => run.name), tags, multiplex: choices.multiplex });
}

function flip(switches, name) {
  switches.set(name, !switches.get(name));
  show();
}

function chooseAll(chosen) {
  runs?.forEach((run) => choices.runs.set(run.name, chosen));
  show();
}

function listRuns(listed) {
  const names = listed.map((run) => run.name), labels = shortenNames(names);
  const tags = [...new Set(listed.flatMap((run) => run.tags))].sort();
  meet(names, tags);

  const focused = document.activeElement;
  const focusedRun = runs?.find((run) => run.toggle === focused)?.name;
  runs = listed.map(({ name, colour: number, tags }, index) => {
    const label = labels[index], colour = colourOf(number);
    const row = named("run", name, label), toggle = row.querySelector("input");
    row.style.setProperty("--colour", colour);
    toggle.ariaLabel = name;
    toggle.onchange = () => flip(choices.runs, name);
    return { name, label, colour, tags: new Set(tags), row, toggle };
  });
  $("runs").replaceChildren(...runs.map((run) => run.row));

  const newChart = (tag) => new Chart(tag, { onToggle: () => flip(choices.charts, tag), onDraw: showProblem });
  charts = new Map(tags.map((tag) => [tag, charts.get(tag) ?? newChart(tag)]));
  $("charts").replaceChildren(...[...charts.values()].map((chart) => chart.element));
  // Replacing an element, even with itself, takes the focus from it.
  (runs.find((run) => run.name === focusedRun)?.toggle ?? focused).focus({ preventScroll: true });
  show();
}

const sourceFailed = (error) => `The source failed: ${error}. Refresh to try again.`;

function showProblem() {
  const behind = [...charts.values()].flatMap((chart) => chart.series).filter(({ error }) => outage || error);
  const reason = outage ?? (behind.length ? sourceFailed(behind[0].error) : "");
  const last = behind.reduce((time, { fetchedAt }) => Math.max(time, fetchedAt ?? 0), 0);
  const when = new Date(last * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  say("problem", last ? `${reason} The faded curves were last updated on ${when}.` : reason);
  $("charts").classList.toggle("cut-off", outage !== null);
}

function showStatus({ gets, posts, refreshing, fellBack, error }) {
  $("requests").textContent = gets + posts;
  $("methods").textContent = `(${posts} POST, ${gets} GET${fellBack ? "; batching unavailable" : ""})`;
  $("refresh").ariaDisabled = refreshing; // A button that is really disabled loses the focus.
  $("refresh").textContent = refreshing ? "Refreshing…" : "Refresh";
  outage = error && sourceFailed(error);
  showProblem();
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
    outage = "The dashboard's server is not answering. Reconnecting…";
    showProblem();
    $("refresh").ariaDisabled = true;
    setTimeout(connect, RECONNECT_MS);
  };
}

$("filter").value = choices.filter;
$("multiplex").checked = choices.multiplex;
$("filter").oninput = $("multiplex").onchange = show;
$("refresh").onclick = () => {
  if ($("refresh").ariaDisabled === "false") send({ type: "refresh" });
};
$("all").onclick = () => chooseAll(true);
$("none").onclick = () => chooseAll(false);
connect();
