// The items of each view, and how they are filtered and sorted.
// An item has `images` (one, or two for a pair) and the fields of its flag, pair or prediction.
const data = JSON.parse(document.getElementById("data").textContent);

/** Convert a table from an array per column to an object per row, without the missing values. */
function decodeTable(table) {
  const rows = (Object.values(table)[0] ?? []).map(() => ({}));
  for (const [name, values] of Object.entries(table)) {
    values.forEach((value, index) => value === null || (rows[index][name] = value));
  }
  return rows;
}

for (const name of ["images", "pairs", "predictions"]) data[name] = decodeTable(data[name]);
for (const finding of data.findings) finding.flags = decodeTable(finding.flags);

// The option for pairs whose images differ. "|" separates labels, so no class has this name.
const CROSSING = "|";
const CROSSING_LABELS = { class: "Different labels", split: "Across splits" };

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

for (const image of data.images) {
  Object.assign(image, { classes: image.label.split("|"), findings: new Set(), pairs: [] });
}

const pairItems = data.pairs.map((pair) => {
  const item = { ...pair, images: [data.images[pair.a], data.images[pair.b]], findings: new Set() };
  for (const image of item.images) image.pairs.push(item);
  return item;
});

const predictionItems = data.predictions.map((prediction) => {
  const image = data.images[prediction.image];
  image.prediction = prediction;
  return { ...prediction, images: [image], findings: image.findings };
});

const flagItems = data.findings.flatMap((finding) => {
  const findings = new Set([finding.id]);
  for (const index of finding.pairs) pairItems[index].findings.add(finding.id);
  for (const flag of finding.flags) data.images[flag.image].findings.add(finding.id);
  // The images of one level, or of one set of related images, are adjacent.
  const getFirstRelated = (flag) => Math.min(...data.images[flag.image].pairs.flatMap(({ a, b }) => [a, b]));
  const groups = Map.groupBy(finding.flags, (flag) => flag.level ?? (finding.pairs.length && getFirstRelated(flag)));
  return [...groups.values()].flat().map((flag) => ({ ...flag, images: [data.images[flag.image]], finding, findings }));
});

function isCrossing({ images: [first, second] }, field) {
  return Boolean(second && first[field] && second[field] && first[field] !== second[field]);
}

/** Return 0 for a pair across splits, 1 for a pair with different labels, and otherwise 2. */
const getPairPriority = (item) => [isCrossing(item, "split"), isCrossing(item, "label"), true].indexOf(true);

const VIEWS = {
  images: { items: flagItems, noun: "flag" },
  pairs: { items: pairItems.toSorted((first, second) => getPairPriority(first) - getPairPriority(second)), noun: "pair" },
  saliency: { items: predictionItems, noun: "image" },
};

const getPrediction = (item) => (item.images.length === 1 ? item.images[0].prediction : undefined);

function createSortKeys(name, label, getValue) {
  return [
    { value: name, label: `${label}, high first`, getValue },
    { value: `-${name}`, label: `${label}, low first`, getValue: (item) => -getValue(item) },
  ];
}

const SORT_KEYS = [
  ...createSortKeys("score", "Score", (item) => item.score),
  ...createSortKeys("confidence", "Confidence", (item) => getPrediction(item)?.confidence),
  ...Object.entries(data.regions).map(([column, region]) => ({
    value: column,
    label: `Attention ${region}`,
    getValue: (item) => getPrediction(item)?.[column],
  })),
];

/** Return the items by descending value. Those without a value come last. */
function sortItems(items, sortName) {
  const key = SORT_KEYS.find(({ value }) => value === sortName);
  if (!key) return items;
  const values = items.map(key.getValue).map((value) => (Number.isFinite(value) ? value : -Number.MAX_VALUE));
  return [...items.keys()].sort((first, second) => values[second] - values[first]).map((index) => items[index]);
}

// A pair matches a filter if either of its images does.
const FILTERS = {
  finding: (item, id) => item.findings.has(id),
  class: (item, name) =>
    name === CROSSING ? isCrossing(item, "label") : item.images.some((image) => image.classes.includes(name)),
  split: (item, name) =>
    name === CROSSING ? isCrossing(item, "split") : item.images.some((image) => image.split === name),
  correctness: (item, value) => item.images.some((image) => image.prediction?.isCorrect === (value === "correct")),
  decision: (item, value) => (getItemAction(item) || "none") === value,
  search: (item, text) => item.images.some((image) => image.path.toLowerCase().includes(text.trim().toLowerCase())),
};

function selectItems(state) {
  const active = Object.entries(FILTERS).filter(([name]) => state[name]);
  const items = VIEWS[state.view].items.filter((item) => active.every(([name, matches]) => matches(item, state[name])));
  return sortItems(items, state.sort);
}

/** Return each select's options as [value, label], leaving out those that match nothing in `view`. */
function listOptions(view) {
  const { items } = VIEWS[view];
  const images = [...new Set(items.flatMap((item) => item.images))];
  const counts = new Map();
  for (const item of items) for (const id of item.findings) counts.set(id, (counts.get(id) ?? 0) + 1);

  function listValues(filter, values) {
    const names = [...new Set(values)].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
    const hasCrossing = view === "pairs" && items.some((item) => FILTERS[filter](item, CROSSING));
    return [...(hasCrossing ? [[CROSSING, CROSSING_LABELS[filter]]] : []), ...names.map((name) => [name, name])];
  }
  const findings = data.findings.filter(({ id }) => counts.has(id));
  const sortKeys = SORT_KEYS.filter((key) => items.some((item) => Number.isFinite(key.getValue(item))));
  const hasCorrectness = images.some((image) => image.prediction?.isCorrect !== undefined);
  const actions = [["none", "Not reviewed"], ...Object.entries(ACTION_LABELS)];
  return {
    finding: findings.map(({ id, title }) => [id, `${title} (${counts.get(id).toLocaleString("en")})`]),
    class: data.hasClasses ? listValues("class", images.flatMap((image) => image.classes)) : [],
    split: listValues("split", images.map((image) => image.split)),
    correctness: hasCorrectness ? [["wrong", "Wrong"], ["correct", "Correct"]] : [],
    decision: view === "saliency" ? [] : actions,
    sort: sortKeys.map(({ value, label }) => [value, label]),
  };
}
