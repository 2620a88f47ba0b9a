// The full-screen viewer, which steps through the items that match the filters.
const ACTION_KEYS = { a: "accept", r: "reject", u: "" };
const STEP_KEYS = { ArrowLeft: -1, ArrowRight: 1 };
const BOX_KEYS = { ArrowUp: -1, ArrowDown: 1 };
const ALL_BOXES = -1;

const viewer = document.querySelector(".viewer");
const findInViewer = (selector) => viewer.querySelector(selector);
const viewerState = { items: [], index: 0, boxIndex: ALL_BOXES };
const getViewedItem = () => viewerState.items[viewerState.index];

function openViewer(items, index) {
  viewerState.items = items;
  viewer.showModal();
  viewer.focus();
  showItem(index);
}

function createPanel(image, overlays, caption) {
  return createElement("figure", "", createCanvas(image, overlays), createElement("figcaption", "", ...caption));
}

function showItem(index) {
  const { items } = viewerState;
  if (!items[index]) return;
  Object.assign(viewerState, { index, boxIndex: ALL_BOXES });
  const item = items[index];
  const panels = item.images.map((image) =>
    createPanel(image, { boxes: item.boxes }, [describeImage(image), createElement("span", "path", image.path)]),
  );
  if (item.map) panels.push(createPanel(item.images[0], item, [`Map for ${item.target ?? "the prediction"}`]));
  findInViewer(".panels").replaceChildren(...panels);
  const prediction = getPrediction(item);
  const details = [prediction && createPredictionLine(prediction), describeItem(item, item.map ? Object.keys(data.regions) : [])];
  findInViewer(".details").replaceChildren(...details.filter(Boolean));
  findInViewer(".position").textContent = [index + 1, items.length].map((n) => n.toLocaleString("en")).join(" of ");
  findInViewer(".title").textContent = item.finding?.title ?? "";
  findInViewer(".opacity").hidden = !item.map && !item.boxes;
  for (const [selector, isAtEnd] of [[".previous", index === 0], [".next", index === items.length - 1]]) {
    if (isAtEnd && findInViewer(selector).matches(":focus")) viewer.focus();
    findInViewer(selector).disabled = isAtEnd;
  }
  updateViewerDecisions();
}

function updateViewerDecisions() {
  const [item, { boxIndex }] = [getViewedItem(), viewerState];
  const targets = listTargets(item);
  showDecisions(findInViewer(".panels"), item);
  viewer.querySelectorAll(".box").forEach((box, index) => box.classList.toggle("selected", index === boxIndex));
  findInViewer(".decision-buttons").hidden = !targets.length;
  const scope = findInViewer(".scope");
  scope.hidden = targets.length < 2;
  scope.disabled = !item.boxes;
  if (!item.boxes) scope.textContent = `Its ${targets.length} pairs`;
  else scope.textContent = boxIndex === ALL_BOXES ? `All ${targets.length} boxes ↓` : `Box ${boxIndex + 1} of ${targets.length} ↓`;
}

function selectBox(boxIndex) {
  // The positions are all boxes together, then each box.
  const positionCount = (getViewedItem().boxes?.length ?? 0) + 1;
  viewerState.boxIndex = ((boxIndex + 1 + positionCount) % positionCount) - 1;
  updateViewerDecisions();
}

/** Record `action`, then advance to the next box or item unless it is an undo. */
function decideViewedItem(action) {
  const [targets, { index, boxIndex }] = [listTargets(getViewedItem()), viewerState];
  if (!targets.length) return;
  decideTargets(boxIndex === ALL_BOXES ? targets : [targets[boxIndex]], action);
  if (!action) return;
  if (boxIndex !== ALL_BOXES && boxIndex + 1 < targets.length) selectBox(boxIndex + 1);
  else showItem(index + 1);
}

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

viewer.addEventListener("keydown", (event) => {
  const { key } = event;
  if (hasModifier(event) || (event.target.matches("input") && key.startsWith("Arrow"))) return;
  if (key in STEP_KEYS) showItem(viewerState.index + STEP_KEYS[key]);
  else if (key in BOX_KEYS) selectBox(viewerState.boxIndex + BOX_KEYS[key]);
  else if (key.toLowerCase() in ACTION_KEYS) decideViewedItem(ACTION_KEYS[key.toLowerCase()]);
  else return;
  event.preventDefault();
});

viewer.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (target.matches(".box")) selectBox([...viewer.querySelectorAll(".box")].indexOf(target));
  else if (button?.matches(".previous")) showItem(viewerState.index - 1);
  else if (button?.matches(".next")) showItem(viewerState.index + 1);
  else if (button?.matches(".scope")) selectBox(viewerState.boxIndex + 1);
  else if (button?.matches(".close")) viewer.close();
  else if (button) decideViewedItem(button.dataset.action);
});

document.addEventListener("reviewchange", () => viewer.open && updateViewerDecisions());
