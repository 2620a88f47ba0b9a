// Decisions, in the format of review.json. They are keyed by content digest, never by path.
// A target is a decision without its `action`.
const ACTION_LABELS = { accept: "Accepted", reject: "Rejected", mixed: "Partly reviewed" };

const getKey = ({ type, digests, kind, cue, box }) =>
  JSON.stringify([type, digests.toSorted(), kind || "", cue || "", box ?? null]);
const indexDecisions = (list) => new Map(list.map((decision) => [getKey(decision), decision]));

// The audit's own review is included in every export, because what it rejected is no longer shown.
const appliedDecisions = indexDecisions(data.decisions);
// An entry with the action "" undoes an applied decision.
let localDecisions = new Map();

function showError(message) {
  Object.assign(document.getElementById("error"), { textContent: message, hidden: !message });
}

function loadDecisions() {
  try {
    localDecisions = indexDecisions(JSON.parse(localStorage.getItem(data.storageKey) ?? "[]"));
  } catch {
    showError("This browser does not store decisions. Export them before you close the page.");
  }
}

function recordDecisions(decisions) {
  for (const decision of decisions) localDecisions.set(getKey(decision), decision);
  try {
    localStorage.setItem(data.storageKey, JSON.stringify([...localDecisions.values()]));
  } catch {
    showError("This browser cannot store more decisions. Export them before you close the page.");
  }
  document.dispatchEvent(new Event("reviewchange"));
}

function listDecisions() {
  return [...new Map([...appliedDecisions, ...localDecisions]).values()].filter(({ action }) => action);
}

/** Return what a decision about `item` applies to: its boxes, its pairs, or else the image. */
function listTargets(item) {
  const { images, finding, boxes, relation } = item;
  const content = { digests: images.map((image) => image.digest), paths: images.map((image) => image.path) };
  if (relation) return [{ type: "pair", ...content, relation }];
  if (!finding) return [];
  const flag = { ...content, kind: finding.kind, cue: finding.cue };
  if (boxes?.length) return boxes.map((box) => ({ type: "box", ...flag, box }));
  const pairs = images[0].pairs.filter((pair) => pair.findings.has(finding.id));
  return pairs.length ? pairs.flatMap(listTargets) : [{ type: "image", ...flag }];
}

function getAction(target) {
  const key = getKey(target);
  return (localDecisions.get(key) ?? appliedDecisions.get(key))?.action ?? "";
}

/** Return "accept", "reject", "mixed", or "" if no target of `item` has a decision. */
function getItemAction(item) {
  const actions = new Set(listTargets(item).map(getAction));
  return actions.size > 1 ? "mixed" : ([...actions][0] ?? "");
}

function decideTargets(targets, action) {
  recordDecisions(targets.map((target) => ({ action, ...target })));
}

function exportReview() {
  const lines = listDecisions().map((decision) => JSON.stringify(decision));
  const content = `{"format": ${data.reviewFormat}, "decisions": [\n${lines.join(",\n")}\n]}\n`;
  const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "review.json" }).click();
}

async function importReview(file) {
  try {
    const { format, decisions } = JSON.parse(await file.text());
    if (format !== data.reviewFormat) throw new TypeError("unsupported format");
    showError("");
    recordDecisions([...indexDecisions(decisions).values()]);
  } catch {
    showError(`${file.name} is not a review.json exported from this gallery.`);
  }
}
