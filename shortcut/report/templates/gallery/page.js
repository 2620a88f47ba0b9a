// The grid and its controls. The view, the filters and the order are stored in the URL's fragment.
const BATCH_SIZE = 36;
const DEFAULT_OPACITY = 0.55;
const DEFAULT_LABELS = { finding: "All findings", sort: "Default order" };

const findById = (id) => document.getElementById(id);
const [form, grid] = [findById("filters"), findById("grid")];
let state = {};
let items = [];
let tiles = [];

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const defaultView = Object.keys(VIEWS).find((name) => VIEWS[name].items.length) ?? "images";
  const view = Object.hasOwn(VIEWS, parameters.get("view")) ? parameters.get("view") : defaultView;
  for (const [name, options] of Object.entries(listOptions(view))) {
    const select = form.elements[name];
    const all = [["", DEFAULT_LABELS[name] ?? "All"], ...options];
    select.replaceChildren(...all.map(([value, label]) => new Option(label, value, false, value === parameters.get(name))));
    select.parentElement.hidden = !options.length;
  }
  form.elements.search.value = parameters.get("search") ?? "";
  showResults(view);
}

function formatFragment(values) {
  return `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
}

function showResults(view) {
  state = { view, ...Object.fromEntries(new FormData(form)) };
  items = selectItems(state);
  for (const link of document.querySelectorAll("[data-view]")) {
    link.ariaCurrent = link.dataset.view === view ? "page" : null;
    link.href = formatFragment({ view: link.dataset.view, finding: state.finding, search: state.search });
  }
  const isFiltered = Object.keys(FILTERS).some((name) => state[name]);
  Object.assign(findById("clear-filters"), { hidden: !isFiltered, href: formatFragment({ view }) });
  findById("count").textContent = describeCount();
  findById("empty").hidden = items.length > 0;
  findById("saliency-help").hidden = view !== "saliency";
  document.querySelector(".decision-keys").hidden = view === "saliency";
  form.querySelector(".opacity").hidden = !VIEWS[view].items.some((item) => item.map || item.boxes);

  const finding = data.findings.find(({ id }) => id === state.finding);
  grid.dataset.layout = view;
  grid.replaceChildren(...(finding ? [createFindingHeading(finding)] : []));
  tiles = [];
  appendTiles(BATCH_SIZE);
}

const countImages = (flags) => new Set(flags.map((flag) => flag.image)).size;

function describeCount() {
  if (state.view !== "images") return formatCount(items.length, VIEWS[state.view].noun);
  const imageCount = countImages(items);
  const images = formatCount(imageCount, "image");
  return imageCount === items.length ? images : `${formatCount(items.length, "flag")} on ${images}`;
}

/** Extend the grid to `count` tiles. Tiles are created on demand, since there may be 100,000. */
function appendTiles(count) {
  const hasHeadings = state.view === "images" && !state.finding && !state.sort;
  for (let index = tiles.length; index < Math.min(count, items.length); index++) {
    const { finding } = items[index];
    if (hasHeadings && finding !== items[index - 1]?.finding) grid.append(createFindingHeading(finding));
    tiles.push(grid.appendChild(createTile(items[index], state)));
  }
  // Observing anew reports the end of the grid again if it is still in view.
  endObserver.disconnect();
  if (tiles.length < items.length) endObserver.observe(findById("grid-end"));
}

const endObserver = new IntersectionObserver(
  (entries) => entries.at(-1).isIntersecting && appendTiles(tiles.length + BATCH_SIZE),
  { rootMargin: "600px" },
);

function focusTile(index) {
  appendTiles(index + 1);
  tiles[index]?.focus();
}

function setOpacity(opacity) {
  document.body.style.setProperty("--opacity", opacity);
  for (const input of document.querySelectorAll(".opacity input")) input.value = opacity;
}

function showReviewStatus() {
  const counts = Map.groupBy(listDecisions(), ({ action }) => action);
  const parts = ["reject", "accept"]
    .filter((action) => counts.has(action))
    .map((action) => `${counts.get(action).length.toLocaleString("en")} ${ACTION_LABELS[action].toLowerCase()}`);
  findById("review-status").textContent = parts.join(" · ") || "No decisions yet";
  findById("export").disabled = !parts.length;
  tiles.forEach((tile, index) => showDecisions(tile, items[index]));
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (!target.name) return;
  showResults(state.view);
  history.replaceState(null, "", formatFragment(state));
  // The filters stay in view while the grid scrolls, so new results must start from their top.
  scrollTo(0, Math.min(scrollY, document.querySelector(".views").offsetTop));
});
document.addEventListener("input", ({ target }) => target.matches(".opacity input") && setOpacity(target.value));

grid.addEventListener("click", ({ target }) => {
  const index = tiles.indexOf(target.closest(".tile"));
  if (index >= 0 && !target.matches(".path")) openViewer(items, index);
});

document.addEventListener("keydown", (event) => {
  if (viewer.open || hasModifier(event) || event.target.matches("input, select")) return;
  const [index, key] = [tiles.indexOf(event.target), event.key.toLowerCase()];
  if (key === "/") form.elements.search.focus();
  else if (event.key in STEP_KEYS) focusTile(Math.max(index + STEP_KEYS[event.key], 0));
  else if (index < 0) return;
  else if (key === "enter") openViewer(items, index);
  else if (key in ACTION_KEYS && state.view !== "saliency") {
    decideTargets(listTargets(items[index]), ACTION_KEYS[key]);
    if (ACTION_KEYS[key]) focusTile(index + 1);
  } else return;
  event.preventDefault();
});

viewer.addEventListener("close", () => viewerState.items === items && focusTile(viewerState.index));
findById("export").addEventListener("click", () => {
  exportReview();
  findById("review-help").hidden = false;
});
findById("import").addEventListener("click", () => findById("import-file").click());
findById("import-file").addEventListener("change", async ({ target }) => {
  await importReview(target.files[0]);
  target.value = "";
});
document.addEventListener("reviewchange", showReviewStatus);
addEventListener("hashchange", () => {
  viewer.close();
  readState();
});
// Another tab has recorded a decision.
addEventListener("storage", () => {
  loadDecisions();
  document.dispatchEvent(new Event("reviewchange"));
});

for (const link of document.querySelectorAll("[data-view]")) {
  const all = VIEWS[link.dataset.view].items;
  link.hidden = !all.length;
  link.lastElementChild.textContent = (all === flagItems ? countImages(all) : all.length).toLocaleString("en");
}
loadDecisions();
setOpacity(DEFAULT_OPACITY);
readState();
showReviewStatus();
