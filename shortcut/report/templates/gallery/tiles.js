// The elements that show an item. Text from the dataset is only ever appended as text nodes.
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}

function createImageElement(file, className, alt) {
  const src = `${data.thumbnailDirectory}/${file}`;
  return Object.assign(createElement("img", className), { loading: "lazy", decoding: "async", alt, src });
}

/** Return `image` under its `boxes` and its `map`, scaled to fit the parent. */
function createCanvas(image, { boxes = [], map } = {}) {
  const canvas = createElement(
    "div",
    "canvas",
    image.hasThumbnail
      ? createImageElement(`${image.digest}.jpg`, "image", image.path)
      : createElement("span", "missing", "No thumbnail"),
    map && createImageElement(map, "map", ""),
  );
  canvas.style.setProperty("--ratio", image.width / image.height);
  for (const [x0, y0, x1, y1] of boxes) {
    const box = canvas.appendChild(createElement("i", "box"));
    const insets = [y0 / image.height, 1 - x1 / image.width, 1 - y1 / image.height, x0 / image.width];
    box.style.inset = insets.map((fraction) => `${100 * fraction}%`).join(" ");
  }
  return createElement("div", "cell", canvas);
}

function describeImage(image) {
  return [image.classes.join(", "), image.split].filter(Boolean).join(" · ");
}

function createPredictionLine({ prediction, confidence, isCorrect }) {
  const predicted = String(prediction ?? "").replaceAll("|", ", ") || "no class";
  const text = `Predicted ${predicted}${confidence === undefined ? "" : ` (${formatPercent(confidence)})`}`;
  return isCorrect === false ? createElement("span", "wrong", `✗ ${text}`) : createElement("span", "", text);
}

/** Return the measurements of `item`, with the attention in each of `columns`. */
function describeItem(item, columns) {
  const prediction = getPrediction(item) ?? {};
  const parts = [
    item.relation?.replaceAll("_", " "),
    item.edit,
    item.level,
    item.score !== undefined && `score ${item.score.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`,
    item.target && item.target !== item.prediction && `map for ${item.target}`,
    ...columns
      .filter((column) => column in data.regions && column in prediction)
      .map((column) => `${formatPercent(prediction[column])} of attention ${data.regions[column]}`),
  ];
  return parts.filter(Boolean).join(" · ");
}

function createTile(item, state) {
  const prediction = getPrediction(item);
  const showsPrediction = prediction && (!item.finding || state.correctness || state.sort.endsWith("confidence"));
  const columns = item.images.map((image) => {
    const name = createElement("span", "path", image.path.split("/").at(-1));
    name.title = image.path;
    return createElement("div", "column", createCanvas(image, item), name, createElement("span", "", describeImage(image)));
  });
  const caption = createElement(
    "figcaption",
    "",
    item.finding && state.sort && !state.finding && createElement("span", "", item.finding.title),
    showsPrediction && createPredictionLine(prediction),
    describeItem(item, [state.sort]),
  );
  const tile = createElement("figure", "tile", createElement("div", "columns", ...columns), caption);
  tile.tabIndex = 0;
  showDecisions(tile, item);
  return tile;
}

/** Mark `element` and the boxes in it with the decisions about `item`. */
function showDecisions(element, item) {
  const action = getItemAction(item);
  Object.assign(element.dataset, { action, actionLabel: ACTION_LABELS[action] ?? "" });
  const targets = listTargets(item);
  element.querySelectorAll(".box").forEach((box, index) => (box.dataset.action = getAction(targets[index])));
}

function createFindingHeading({ severity, title, summary }) {
  const badge = createElement("span", `badge ${severity}`, severity);
  return createElement("header", "finding", badge, createElement("h2", "", title), createElement("p", "", summary.replaceAll("`", "")));
}
