// Draws curves of [step, value] points, with axes, into an <svg>.

const TOP = 12, RIGHT = 24, BOTTOM = 38, CHARACTER_WIDTH = 7;

// Returns an object whose `mark([x, y])` marks the point nearest that place, and returns it with its
// curve. `mark(null)` removes the mark.
export function plot(svg, curves) {
  const { width, height } = svg.getBoundingClientRect();
  const points = curves.flatMap((curve) => curve.points);
  svg.replaceChildren();
  if (points.length === 0) return null;

  const add = (name, attributes, text = "") => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.textContent = text;
    return node;
  };
  const values = axis(points.map(([, value]) => value).filter(Number.isFinite), { count: 5 });
  const steps = axis(points.map(([step]) => step), { count: width / 80, whole: true });
  const left = 22 + CHARACTER_WIDTH * Math.max(...values.ticks.map(({ label }) => label.length));
  const right = width - RIGHT, bottom = height - BOTTOM;
  const x = (step) => (left + steps.fraction(step) * (right - left)).toFixed(1);
  const y = (value) => {
    if (!Number.isFinite(value)) return value === -Infinity ? bottom : TOP;
    return (bottom - values.fraction(value) * (bottom - TOP)).toFixed(1);
  };

  for (const { at, label } of values.ticks) {
    add("path", { class: "grid", d: `M${left} ${y(at)}H${right}` });
    add("text", { x: left - 8, y: y(at), dy: 4, "text-anchor": "end" }, label);
  }
  let freeFrom = 0;
  for (const { at, label } of steps.ticks) {
    const middle = Number(x(at)), half = (label.length * CHARACTER_WIDTH) / 2;
    add("path", { class: "axis", d: `M${middle} ${bottom}v4` });
    if (middle - half < freeFrom || middle + half > width) continue;
    add("text", { x: middle, y: bottom + 18, "text-anchor": "middle" }, label);
    freeFrom = middle + half + 12;
  }
  add("path", { class: "axis", d: `M${left} ${bottom}H${right}` });
  add("text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, "step");

  for (const { points, colour, outdated } of curves) {
    const shapes = { curve: "", dots: "", "not-finite": "" };
    const isFinite = (index) => Number.isFinite(points[index]?.[1]);
    points.forEach(([step, value], index) => {
      if (!isFinite(index)) {
        // A gap in the line, and a cross at the edge.
        shapes["not-finite"] += `M${x(step)} ${y(value)}m-3 -3l6 6m0 -6l-6 6`;
      } else if (isFinite(index - 1) || isFinite(index + 1)) {
        shapes.curve += `${isFinite(index - 1) ? "L" : "M"}${x(step)} ${y(value)}`;
      } else {
        shapes.dots += `M${x(step)} ${y(value)}h0`;
      }
    });
    for (const [kind, d] of Object.entries(shapes)) {
      if (d) add("path", { class: outdated ? `${kind} outdated` : kind, stroke: colour, d });
    }
  }

  const rule = add("path", { class: "rule" }), dot = add("path", { class: "marker" });
  return {
    mark(place) {
      rule.style.display = dot.style.display = place ? "" : "none";
      if (!place) return null;
      // Mostly by step, so that a sweep across a steep curve visits its steps in order.
      const nearest = nearestPoint(curves, ([step, value]) =>
        10 * Math.abs(x(step) - place[0]) + Math.abs(y(value) - place[1]),
      );
      const [step, value] = nearest.point;
      rule.setAttribute("d", `M${x(step)} ${TOP}V${bottom}`);
      dot.setAttribute("d", `M${x(step)} ${y(value)}h0`);
      dot.setAttribute("stroke", nearest.curve.colour);
      return nearest;
    },
  };
}

function nearestPoint(curves, distanceOf) {
  let nearest = { distance: Infinity };
  for (const curve of curves) {
    for (const point of curve.points) {
      const distance = distanceOf(point);
      if (distance <= nearest.distance) nearest = { distance, curve, point };
    }
  }
  return nearest;
}

// A range that holds the numbers, and about `count` round ticks within it.
function axis(numbers, { count, whole = false }) {
  let low = numbers.reduce((a, b) => Math.min(a, b), numbers[0] ?? 0);
  let high = numbers.reduce((a, b) => Math.max(a, b), numbers[0] ?? 1);
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (high - low <= Math.max(size * 1e-12, 1e-300)) {
    const margin = whole ? Math.max(1, size * 1e-12) : size > 1e-290 ? size / 10 : 1;
    [low, high] = [finite(low - margin), finite(high + margin)];
  }
  const rough = high / Math.max(count, 2) - low / Math.max(count, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5, 10].find((factor) => factor * power * 1.3 >= rough) * power;
  const gap = whole ? Math.max(1, round) : round;
  if (!whole) {
    [low, high] = [finite(Math.floor(low / gap) * gap), finite(Math.ceil(high / gap) * gap)];
  }
  const ticks = [];
  for (let index = Math.ceil(low / gap - 1e-9); index <= high / gap + 1e-9; index++) {
    const at = Number((index * gap).toPrecision(14));
    const plain = at === 0 || (size < (whole ? 1e9 : 1e6) && size >= 1e-3);
    const label = plain ? at.toLocaleString("en", { maximumFractionDigits: 20 }) : at.toExponential();
    ticks.push({ at, label });
  }
  // Halved, because the distance between two finite numbers can be infinite.
  return { ticks, fraction: (number) => (number / 2 - low / 2) / (high / 2 - low / 2) };
}

function finite(number) {
  return Math.max(-Number.MAX_VALUE, Math.min(Number.MAX_VALUE, number));
}
