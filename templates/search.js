// Finds whole words and versions, and filters a matrix of cases with them.

// A word ends where its letters or its digits do: float16 is not in bfloat16, nor 2.1 in 2.11, but conv is in conv2d.
function wholeWord(word) {
  const before = /^\d/.test(word) ? "(?<!\\d|\\d\\.)" : /^\p{L}/u.test(word) ? "(?<!\\p{L})" : "";
  const after = /\d$/.test(word) ? "(?!\\d)" : /\p{L}$/u.test(word) ? "(?!\\p{L})" : "";
  return new RegExp(before + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after, "u");
}

// Returns whether a text has every word of the search. A word without digits that none of `texts` has whole
// is taken for a part of a name, as it is while it is being typed.
function searcher(texts) {
  const everything = texts.join("\n").toLowerCase();
  const tests = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const whole = wholeWord(word);
    return /\d/.test(word) || whole.test(everything) ? (text) => whole.test(text) : (text) => text.includes(word);
  });
  return (text) => tests.every((test) => test(text.toLowerCase()));
}

// Shows these rows and their details, and no others.
function keepRows(rows, kept) {
  const linked = new Set(kept.map((row) => row.querySelector("a")?.hash.slice(1)));
  const shown = new Set(kept);
  for (const row of rows) row.hidden = !shown.has(row);
  for (const each of all(".case")) each.hidden = !linked.has(each.dataset.case);
  byId("shown").textContent = kept.length < rows.length ? `${kept.length} of ${rows.length}` : "";
}

function filterCases() {
  const kind = byId("kind").value;
  const against = document.querySelector("[name=against]:checked");
  const rows = all(against ? `.against-${against.value} tbody tr` : ".matrix tbody tr");
  const text = (row) => `${row.cells[0].textContent} ${row.dataset.tags}`;
  const matches = searcher(rows.map(text));
  keepRows(rows, rows.filter((row) => matches(text(row)) && (!kind || row.dataset.kinds.split(" ").includes(kind))));
}
