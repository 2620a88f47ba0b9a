// The image viewer and in-page links. The page is complete without this script.
const viewer = document.querySelector(".viewer");
const findInViewer = (selector) => viewer.querySelector(selector);
let tiles = [];
let tileIndex = 0;

function showTile(index) {
  if (!tiles[index]) return;
  tileIndex = index;
  findInViewer("figure").replaceChildren(...tiles[index].cloneNode(true).children);
  findInViewer(".position").textContent = `${index + 1} of ${tiles.length}`;
  for (const [selector, isAtEnd] of [[".previous", index === 0], [".next", index === tiles.length - 1]]) {
    if (isAtEnd && findInViewer(selector).matches(":focus")) viewer.focus();
    findInViewer(selector).disabled = isAtEnd;
  }
}

function openViewer(tile) {
  tiles = [...tile.parentElement.children];
  viewer.showModal();
  viewer.focus();
  showTile(tiles.indexOf(tile));
}

for (const tile of document.querySelectorAll(".tile")) {
  tile.tabIndex = 0;
  tile.addEventListener("click", () => openViewer(tile));
  tile.addEventListener("keydown", (event) => event.key === "Enter" && openViewer(tile));
}
findInViewer(".previous").addEventListener("click", () => showTile(tileIndex - 1));
findInViewer(".next").addEventListener("click", () => showTile(tileIndex + 1));
findInViewer(".close").addEventListener("click", () => viewer.close());
viewer.addEventListener("keydown", (event) => showTile(tileIndex + { ArrowLeft: -1, ArrowRight: 1 }[event.key]));

for (const link of document.querySelectorAll('a[href^="#"]')) {
  const target = document.querySelector(link.getAttribute("href"));
  // A focusable target receives the focus when the browser follows the link.
  target.tabIndex = -1;
  // In a notebook's iframe, "#id" would resolve against the notebook's own URL.
  if (location.protocol !== "about:") continue;
  link.addEventListener("click", (event) => {
    event.preventDefault();
    target.scrollIntoView();
    target.focus();
  });
}
