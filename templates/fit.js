// Fits long names and wide tables to a narrow screen.
const LONG_NAME = /\S{16}/;
const FLAG = /(?<!\S)(--?[a-z][a-z-]{0,20})(?![a-z-])/;
// After a dot, a slash or the like, but never within a number or a version.
const JOINT = /(?<=\w[_/,:=(<]+|[a-z)\]]\.)(?=[a-z])|(?<=\w)(?=\[)|(?<=\.\d+,)/i;

function jointed(text) {
  if (!LONG_NAME.test(text)) return [text];
  return text.split(JOINT).flatMap((word) => [document.createElement("wbr"), word]).slice(1);
}

// Lets a long name wrap between its words, so that the browser need not cut one, and keeps a flag with its dashes.
function markJoints() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  const flag = (textContent) => Object.assign(document.createElement("whole-flag"), { textContent });
  for (const text of texts.filter(({ data }) => LONG_NAME.test(data) || FLAG.test(data))) {
    if (text.parentElement.closest("script, option, .plot")) continue;
    const holder = document.createElement("jointed-text"); // a flex box would lay the pieces out one by one
    holder.append(...text.data.split(FLAG).flatMap((piece, position) => (position % 2 ? flag(piece) : jointed(piece))));
    text.replaceWith(holder);
  }
}

// On a phone, a table that does not fit becomes a list: each row's cells under their headers' names.
function stackIfTooWide(table) {
  table.classList.remove("stacked");
  if (!matchMedia("(max-width: 44rem)").matches || table.offsetWidth <= table.parentElement.clientWidth + 1) return;
  const headers = table.tHead.rows[0].cells;
  for (const cell of all("tbody :is(th, td)", table)) {
    const isEmpty = ["", "-"].includes(cell.textContent.trim());
    if (!isEmpty) cell.dataset.header = headers[cell.cellIndex]?.textContent.trim() ?? "";
  }
  table.classList.add("stacked");
}

function fitToScreen() {
  markJoints();
  // A table has a width only once its details are open.
  const widths = new Map();
  const observer = new ResizeObserver((entries) => {
    const resized = entries.filter(({ target, contentRect }) => contentRect.width !== (widths.get(target) ?? 0));
    for (const { target, contentRect } of resized) widths.set(target, contentRect.width);
    requestAnimationFrame(() => resized.forEach(({ target }) => stackIfTooWide(target.querySelector("table"))));
  });
  for (const holder of all(".scroll:has(> .data)")) observer.observe(holder);
}
