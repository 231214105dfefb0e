// Sorts the matrices by a column.
const natural = new Intl.Collator("en", { numeric: true });
const firstOrder = new Map();
let sorting = ""; // the column, counted from 1, with a minus for the largest first

function sortValue(cell) {
  if (cell.cellIndex === 0) return cell.textContent;
  const text = cell.dataset.value ?? cell.firstChild?.textContent.match(/([\d.]+)x/)?.[1];
  return parseFloat(text);
}

function sortedBy(header, sign, rows) {
  const pairs = rows.map((row) => [sortValue(row.cells[header.cellIndex]), row]);
  const byName = ([a], [b]) => sign * natural.compare(a, b);
  // A cell without a number goes last in either direction.
  const byNumber = ([a], [b]) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  return pairs.sort(header.cellIndex === 0 ? byName : byNumber).map(([, row]) => row);
}

function sortRows() {
  for (const [table, unsorted] of firstOrder) {
    const header = table.tHead.rows[0].cells[Math.abs(sorting) - 1];
    // A filter may rank the rows anew, by what it left of them.
    let rows = [...unsorted].sort((a, b) => a.dataset.rank - b.dataset.rank || 0);
    for (const each of all("[aria-sort]", table)) each.removeAttribute("aria-sort");
    if (header?.hasAttribute("data-sort")) {
      header.setAttribute("aria-sort", sorting > 0 ? "ascending" : "descending");
      rows = sortedBy(header, Math.sign(sorting), rows);
    }
    const body = table.tBodies[0];
    if ([...body.rows].some((row, position) => row !== rows[position])) body.append(...rows);
  }
}

function addSortButtons(onChange) {
  for (const table of all("table:has(th[data-sort])")) firstOrder.set(table, [...table.tBodies[0].rows]);
  for (const header of all("th[data-sort]")) {
    const button = document.createElement("button");
    const column = header.cellIndex + 1;
    button.append(header.textContent.trim());
    header.replaceChildren(button);
    button.addEventListener("click", () => {
      sorting = String(Math.abs(sorting) === column ? -sorting : column === 1 ? column : -column);
      onChange();
    });
  }
}
