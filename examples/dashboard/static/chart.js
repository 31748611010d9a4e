// One tag's card: its series, spinner and legend, and the values under the pointer.

import { formatValues } from "./labels.js";
import { plot } from "./plot.js";

const WORDS = new Map([["LOADING", "…"], ["MISSING", "no data"], ["FAILED", "failed"]]);

// A copy of a <template>. Names are only ever written as text.
export function named(template, name, label = name) {
  const element = document.getElementById(template).content.firstElementChild.cloneNode(true);
  Object.assign(element.querySelector(".name"), { textContent: label, title: name });
  return element;
}

export class Chart {
  #series = new Map();
  #open = false;
  #drawQueued = false;
  #pointer = null;
  #plot = null;

  constructor(tag, { onToggle, onDraw }) {
    this.tag = tag;
    this.onDraw = onDraw;
    this.element = named("chart", tag);
    this.#part("button").onclick = onToggle;
    const svg = this.#part("svg");
    svg.setAttribute("aria-label", `${tag} by step`);
    svg.onpointermove = svg.onpointerdown = ({ offsetX, offsetY }) => this.#point([offsetX, offsetY]);
    // A finger leaves as soon as it lifts, so its reading stays until something else is tapped.
    svg.onpointerleave = ({ pointerType }) => pointerType === "touch" || this.#point(null);
    this.#part(".plot").onblur = () => this.#point(null);
    new ResizeObserver(() => this.#queueDraw()).observe(svg);
  }

  get series() {
    return [...this.#series.values()];
  }

  show(runs, open) {
    this.#part("button").ariaExpanded = this.#open = open;
    this.#part(".body").hidden = !open;
    const before = this.#series;
    this.#series = new Map(
      runs.map(({ name, label, colour }) => [
        name,
        { state: "LOADING", points: [], error: null, ...before.get(name), name, label, colour },
      ]),
    );
    this.#queueDraw();
  }

  update({ run, state, points, fetchedAt, error }) {
    const series = this.#series.get(run);
    if (!series) return; // switched off while this was on its way
    Object.assign(series, { state, error });
    // A restarted server has no values yet, and the ones on screen are better than none.
    if (state !== "LOADING" && state !== "FAILED") {
      series.points = points.map(([step, value]) => [step, Number(value)]);
      series.fetchedAt = fetchedAt;
    }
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
      this.onDraw();
    });
  }

  #draw() {
    const all = this.series;
    const waiting = all.filter(isWaiting).length;
    this.#part(".spinner").hidden = waiting === 0;
    let progress = waiting ? `${all.length - waiting} of ${all.length}` : "";
    if (this.#open && all.length === 0) progress = "no chosen run has this tag";
    this.#part(".progress").textContent = progress;

    const failed = all.filter((series) => series.error);
    this.#part(".error").hidden = failed.length === 0;
    this.#part(".error").textContent = failed.length ? `${failed.length} failed: ${failed[0].error}` : "";

    const longest = all.reduce((length, { label }) => Math.max(length, label.length), 0);
    this.#part(".legend").style.setProperty("--entry-width", `min(100%, ${longest + 11}ch)`);
    this.#part(".legend").replaceChildren(...all.map(legendEntry));
    this.#plot = plot(this.#part("svg"), all.map((series) => ({ ...series, outdated: Boolean(series.error) })));
    this.#point(this.#pointer);
  }

  // The legend gives each run's value at the step under the pointer, or else its last.
  #point(pointer) {
    this.#pointer = pointer;
    const all = this.series, marked = this.#plot?.mark(pointer);
    const points = all.map(({ points }) =>
      marked ? points.findLast(([step]) => step === marked.point[0]) : points.at(-1),
    );
    const values = points.map((point) => point?.[1]);
    const labels = formatValues(values);
    this.element.querySelectorAll(".value").forEach((element, index) => {
      const series = all[index];
      const absent = series?.points.length ? "–" : (WORDS.get(series?.state) ?? "empty");
      element.textContent = labels[index] ?? absent;
    });

    const reading = this.#part(".reading");
    reading.hidden = !marked;
    if (!marked) return;
    const [step, value] = marked.point, [precise] = formatValues([value, ...values], 6);
    reading.textContent = `${marked.curve.label}: ${precise} at step ${step.toLocaleString("en")}`;
    reading.style.setProperty("--colour", marked.curve.colour);
  }
}

function isWaiting({ state, error }) {
  return state === "LOADING" || (state === "STALE" && !error);
}

function legendEntry({ name, label, colour }) {
  const entry = named("legend-entry", name, label);
  entry.style.setProperty("--colour", colour);
  return entry;
}
