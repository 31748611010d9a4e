// Names and numbers, made as short as they can be without becoming alike.

const HEAD = 8, EXACT_DIGITS = 17;

// Names that start alike keep that head, and lose the rest of what they share, up to a separator.
export function shortenNames(names) {
  const cuts = new Map();
  for (const [head, alike] of Map.groupBy(names, (name) => name.slice(0, HEAD))) {
    let shared = alike.length > 1 ? alike[0] : "";
    for (const name of alike) {
      while (!name.startsWith(shared)) shared = shared.slice(0, -1);
    }
    cuts.set(head, shared.search(/[/\\_\-., ][^/\\_\-., ]*$/));
  }
  return names.map((name) => {
    const head = name.slice(0, HEAD), cut = cuts.get(head);
    return cut < 2 * HEAD ? name : `${head}…${name.slice(cut + 1)}`;
  });
}

// With the fewest digits that tell different values apart. An undefined value stays undefined.
export function formatValues(values, digits = 4) {
  const labels = values.map((value) => (value === undefined ? value : format(value, digits)));
  const distinct = new Set(labels).size >= new Set(values).size;
  return distinct || digits === EXACT_DIGITS ? labels : formatValues(values, digits + 1);
}

function format(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e6 || (size > 0 && size < 1e-3)) return value.toExponential(digits - 1);
  return String(Number(value.toPrecision(digits)));
}
