// What the reader has chosen in this tab. It outlasts a reload, and runs that vanish for a while.

const RUNS_AT_FIRST = 8, CHARTS_AT_FIRST = 8;

const saved = JSON.parse(sessionStorage.getItem("choices")) ?? {};

// Maps, never plain objects, where a run called __proto__ would be special.
export const choices = {
  runs: new Map(saved.runs),
  charts: new Map(saved.charts),
  filter: saved.filter ?? "",
  multiplex: saved.multiplex ?? true,
};

export function saveChoices() {
  const plain = { ...choices, runs: [...choices.runs], charts: [...choices.charts] };
  sessionStorage.setItem("choices", JSON.stringify(plain));
}

// Decides about the runs and tags that are new. A run that joins known ones starts switched off.
export function meet(runs, tags) {
  const allNew = !runs.some((run) => choices.runs.has(run));
  runs.forEach((run, index) => {
    if (!choices.runs.has(run)) choices.runs.set(run, allNew && index < RUNS_AT_FIRST);
  });
  tags.forEach((tag, index) => {
    if (!choices.charts.has(tag)) choices.charts.set(tag, index < CHARTS_AT_FIRST);
  });
}
