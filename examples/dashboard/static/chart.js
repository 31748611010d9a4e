// One tag's card: its series, spinner and legend.

import { formatValue, plot } from "./plot.js";

const WORDS = new Map([["LOADING", "…"], ["MISSING", "no data"], ["FAILED", "failed"]]);

// A copy of a <template>. Names are only ever written as text.
export function named(template, name) {
  const element = document.getElementById(template).content.firstElementChild.cloneNode(true);
  const label = element.querySelector(".name");
  label.textContent = label.title = name;
  return element;
}

export class Chart {
  #series = new Map();
  #drawQueued = false;

  constructor(tag, open, onToggle) {
    this.tag = tag;
    this.open = open;
    this.element = named("chart", tag);
    this.#part("svg").setAttribute("aria-label", `${tag} by step`);
    this.#part("button").onclick = () => {
      this.open = !this.open;
      onToggle();
    };
    new ResizeObserver(() => this.#queueDraw()).observe(this.#part("svg"));
  }

  show(runs) {
    this.#part("button").ariaExpanded = this.open;
    this.#part(".body").hidden = !this.open;
    const before = this.#series;
    this.#series = new Map(
      runs.map(({ name, colour }) => [
        name,
        { state: "LOADING", points: [], error: null, ...before.get(name), name, colour },
      ]),
    );
    this.#queueDraw();
  }

  update({ run, state, points, error }) {
    const series = this.#series.get(run);
    if (!series) return; // switched off while this was on its way
    Object.assign(series, { state, error });
    series.points = points.map(([step, value]) => [step, Number(value)]);
    this.#queueDraw();
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  // Many updates arrive within one frame.
  #queueDraw() {
    if (this.#drawQueued) return;
    this.#drawQueued = true;
    requestAnimationFrame(() => {
      this.#drawQueued = false;
      this.#draw();
    });
  }

  #draw() {
    const all = [...this.#series.values()];
    const waiting = all.filter(isWaiting).length;
    this.#part(".spinner").hidden = waiting === 0;
    let progress = waiting ? `${all.length - waiting} of ${all.length}` : "";
    if (this.open && all.length === 0) progress = "no chosen run has this tag";
    this.#part(".progress").textContent = progress;

    const failed = all.filter((series) => series.error);
    this.#part(".error").hidden = failed.length === 0;
    this.#part(".error").textContent = failed.length ? `${failed.length} failed: ${failed[0].error}` : "";

    const longest = all.reduce((length, { name }) => Math.max(length, name.length), 0);
    this.#part(".legend").style.setProperty("--entry-width", `min(100%, ${longest + 10}ch)`);
    this.#part(".legend").replaceChildren(...all.map(legendEntry));
    plot(this.#part("svg"), all.map((series) => ({ ...series, outdated: Boolean(series.error) })));
  }
}

function isWaiting({ state, error }) {
  return state === "LOADING" || (state === "STALE" && !error);
}

function legendEntry({ name, colour, state, points }) {
  const entry = named("legend-entry", name);
  entry.style.setProperty("--colour", colour);
  const last = points.at(-1);
  entry.querySelector(".value").textContent = last ? formatValue(last[1]) : (WORDS.get(state) ?? "empty");
  return entry;
}
