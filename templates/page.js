// Sorting, filtering and opening a linked case. The page is complete without them.
"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const natural = new Intl.Collator("en", { numeric: true });

function sortValue(cell) {
  if (cell.cellIndex === 0) return cell.textContent;
  const text = cell.dataset.value ?? cell.firstChild?.textContent.match(/([\d.]+)x/)?.[1];
  return parseFloat(text);
}

function sortBy(header) {
  const table = header.closest("table");
  const byName = header.cellIndex === 0;
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : byName;
  const sign = ascending ? 1 : -1;
  const rows = [...table.tBodies[0].rows].map((row) => [sortValue(row.cells[header.cellIndex]), row]);
  // A cell without a number goes last in either direction.
  rows.sort(([a], [b]) => (byName ? sign * natural.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0));
  table.tBodies[0].append(...rows.map(([, row]) => row));
  for (const other of all("[aria-sort]", table)) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

function filter() {
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/);
  const kind = document.getElementById("kind").value;
  const against = document.querySelector("[name=against]:checked");
  const rows = all(against ? `.against-${against.value} tbody tr` : ".matrix tbody tr");
  const kept = new Set();
  for (const row of rows) {
    const text = `${row.cells[0].textContent} ${row.dataset.tags}`.toLowerCase();
    const matches = words.every((word) => text.includes(word));
    row.hidden = !matches || (kind !== "" && !row.dataset.kinds.split(" ").includes(kind));
    if (!row.hidden) kept.add(row.querySelector("a")?.hash.slice(1) ?? row);
  }
  for (const each of all(".case")) each.hidden = !kept.has(each.dataset.case);
  document.getElementById("shown").textContent = kept.size < rows.length ? `${kept.size} of ${rows.length}` : "";
}

function reveal(hash) {
  const body = document.getElementById(hash.slice(1));
  const details = body?.closest(".case");
  if (!details) return;
  details.hidden = false;
  details.open = true;
  body.scrollIntoView();
}

for (const header of all("th[data-sort]")) {
  const button = document.createElement("button");
  button.append(header.textContent.trim());
  header.replaceChildren(button);
  button.addEventListener("click", () => sortBy(header));
}
for (const filters of all(".filters")) {
  filters.hidden = false;
  filters.parentElement.addEventListener("input", filter);
}
// A browser restores the controls after Back, and fires no event of theirs.
if (document.getElementById("search")) addEventListener("pageshow", () => setTimeout(filter));
// A click on the link that is already in the address fires no hashchange. Any other must not scroll yet,
// or Back would return to the case and not to the table.
addEventListener("click", (event) => {
  const hash = event.target.closest?.("a[href^='#']")?.hash;
  if (hash && hash === location.hash) reveal(hash);
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

// Paper cannot be clicked open. Only the cases stay as the reader left them: there may be hundreds.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not(.case):not([open])");
  for (const each of openedForPrint) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of openedForPrint) each.open = false;
});
