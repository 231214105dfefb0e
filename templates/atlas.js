// Filters the atlas. Every filter is asked of one finding at a time, and a cell is drawn from those that pass.
const MARKS = { fails: "fails", result: "≠ result" };
let atlas;

function readAtlas() {
  const table = document.querySelector(".atlas");
  const columns = JSON.parse(table.dataset.columns);
  const rows = [...table.tBodies[0].rows].map((row) => {
    const name = `${row.cells[0].textContent} ${row.dataset.operator}`;
    const findings = JSON.parse(row.dataset.findings ?? "[]").map(([rank, column, kind, variant, fixed, ratio, shade]) => (
      { rank, column, kind, fixed, ratio, shade, text: `${name} ${variant} ${columns[column]}` }
    ));
    return { row, name, findings };
  });
  return { table, columns, rows };
}

// Returns the positions of From and To. `to` is null while it is left open.
function chosenRange() {
  const [from, to] = [byId("from"), byId("to")];
  if (!from) return { from: 0, to: null };
  const position = (select) => atlas.columns.indexOf(select.value);
  if (to.value && position(to) <= position(from)) (document.activeElement === to ? from : to).value = "";
  return { from: Math.max(0, position(from)), to: to.value ? position(to) : null };
}

// The same words as atlas.py gives a cell.
function fixOf(findings) {
  const fixed = findings.map((each) => each.fixed).filter(Boolean);
  if (fixed.length < findings.length) return fixed.length ? `${fixed.length} of ${findings.length} fixed` : "";
  return `fixed ${new Set(fixed).size > 1 ? "by" : "in"} ${atlas.columns[Math.max(...fixed)]}`;
}

function fill(cell, text, remarks) {
  const small = (remark) => Object.assign(document.createElement("small"), { textContent: ` ${remark}` });
  cell.replaceChildren(text, ...remarks.filter(Boolean).map(small));
}

function drawCell(cell, findings, total) {
  const [worst] = findings;
  cell.className = !worst ? "" : worst.ratio ? `slower ${worst.shade}` : "failed";
  // Not a dot, which would say that there is no finding.
  if (!worst) return fill(cell, "", [`${total} hidden`]);
  const others = [...new Set(findings.map((each) => each.kind))].slice(1).map((kind) => MARKS[kind]);
  fill(cell, worst.ratio ? `▲ ${worst.ratio}` : MARKS[worst.kind], [...others, fixOf(findings)]);
}

function cellOf(row, column) {
  return row.cells[row.cells.length - atlas.columns.length + column];
}

// Shows the command of one of a group's variants.
function choose(group, row) {
  if (!group.dataset.commands) return;
  row.querySelector("input").checked = true;
  if (group.dataset.chosen === String(row.sectionRowIndex)) return;
  group.dataset.chosen = row.sectionRowIndex;
  group.querySelector(".command").textContent = JSON.parse(group.dataset.commands)[row.sectionRowIndex];
}

function addChoices() {
  all("[data-commands]").forEach((group, number) => {
    group.dataset.chosen = 0;
    for (const row of all("tbody tr", group)) {
      const label = document.createElement("label");
      const input = Object.assign(document.createElement("input"), { type: "radio", name: `variant-${number}` });
      input.checked = !row.sectionRowIndex;
      input.addEventListener("input", () => choose(group, row));
      label.append(input, ...row.cells[0].childNodes);
      row.cells[0].append(label);
    }
  });
}

function drawRow({ row, findings }, passed) {
  row.dataset.rank = passed[0]?.rank ?? Number.MAX_SAFE_INTEGER;
  if (!findings.length) return;
  for (const column of new Set(findings.map((each) => each.column))) {
    const here = (each) => each.column === column;
    drawCell(cellOf(row, column), passed.filter(here), findings.filter(here).length);
  }
  const [worst, worstCell] = [passed.find((each) => each.ratio), row.querySelector(".worst")];
  const broken = Object.keys(MARKS).flatMap((kind) => passed.find((each) => each.kind === kind) ?? []);
  const since = (each) => `${each.ratio ? "" : MARKS[each.kind] + " "}in ${atlas.columns[each.column]}`;
  if (worstCell) fill(worstCell, worst?.ratio ?? "", [worst && since(worst), ...broken.map(since)]);
  const body = byId(row.querySelector("a").hash.slice(1));
  const groups = all("[data-group]", body);
  for (const group of groups) {
    const isHere = ({ column, kind }) => group.dataset.group === `${column} ${kind}`;
    const rows = all("tbody tr", group);
    findings.filter(isHere).forEach((each, position) => (rows[position].hidden = !passed.includes(each)));
    group.hidden = rows.every((each) => each.hidden);
    if (!group.hidden) choose(group, rows.find((each) => !each.hidden));
  }
  const shown = groups.filter((each) => !each.hidden).map((each) => atlas.columns[parseInt(each.dataset.group)]);
  body.parentElement.querySelector("summary .aside").textContent = [...new Set(shown)].join(", ");
}

function showColumns(from, last) {
  for (const row of atlas.table.rows) {
    for (let column = 1; column < atlas.columns.length; column++) cellOf(row, column).hidden = column <= from || column > last;
  }
  atlas.table.classList.toggle("narrowed", last - from < atlas.columns.length - 1 && last - from <= 4);
  if (byId("first-base")) byId("first-base").textContent = atlas.columns[from];
}

function rangeNote({ from, to }, kept, fixed) {
  const said = [];
  if (!kept) said.push("No finding matches, which does not show that nothing changed.");
  if (!kept && byId("from") && byId("search").value.match(/\d\.\d\S*\s.*\d\.\d/)) said.push("For two releases, use From and To.");
  if (fixed) said.push(`Left out: ${fixed} finding${fixed > 1 ? "s" : ""} fixed by ${atlas.columns[to]}.`);
  if (kept && to - from > 1) {
    said.push(`Each ratio is against the column before. One that only undoes a gain is no loss since ${atlas.columns[from]}.`);
  }
  return said.join(" ");
}

function filterAtlas() {
  atlas ??= readAtlas();
  const range = chosenRange();
  const last = range.to ?? atlas.columns.length - 1;
  const kind = byId("kind").value;
  const matches = searcher(atlas.rows.flatMap(({ name, findings }) => [name, ...findings.map((each) => each.text)]));
  const isOfKind = (each) => !kind || (kind === "unfixed" ? !each.fixed : each.kind === kind);
  const isAsked = (each) => range.from < each.column && each.column <= last && isOfKind(each) && matches(each.text);
  const isFixed = (each) => each.fixed && range.to !== null && each.fixed <= range.to;
  const onlyFindings = kind || range.from || range.to;
  const kept = [];
  let fixed = 0;
  for (const each of atlas.rows) {
    const asked = each.findings.filter(isAsked);
    const passed = asked.filter((finding) => !isFixed(finding));
    fixed += asked.length - passed.length;
    if (passed.length || (!onlyFindings && matches(each.name))) kept.push(each.row);
    drawRow(each, passed);
  }
  keepRows(atlas.rows.map(({ row }) => row), kept);
  showColumns(range.from, last);
  byId("range-note").textContent = rangeNote(range, kept.length, fixed);
}
