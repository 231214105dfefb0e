// Finds whole words and versions, and filters a matrix of cases with them.

// A word ends where its letters or its digits do: float16 is not in bfloat16, nor 2.1 in 2.11, but conv is in conv2d.
function wholeWord(word) {
  const before = /^\d/.test(word) ? "(?<!\\d|\\d\\.)" : /^\p{L}/u.test(word) ? "(?<!\\p{L})" : "";
  const after = /\d$/.test(word) ? "(?!\\d)" : /\p{L}$/u.test(word) ? "(?!\\p{L})" : "";
  return new RegExp(before + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after, "u");
}

const ALIASES = {
  bf16: "bfloat16", fp16: "float16", f16: "float16", half: "float16", fp32: "float32", f32: "float32",
  fp64: "float64", f64: "float64", double: "float64", long: "int64", sdpa: "scaled_dot_product_attention",
};

// A text is also found without its underscores, as a class spells it: layer_norm by LayerNorm.
const searchable = (text) => `${text} ${text.replaceAll("_", "")}`.toLowerCase();

// What a typed word may stand for, the nearest first: nn.BatchNorm2d is batch_norm, and CrossEntropyLoss cross_entropy.
function spellings(word) {
  const name = word.replace(/^(torch\.)?(nn\.)?(?=.)/, "");
  const alias = Object.hasOwn(ALIASES, name) ? [ALIASES[name]] : [];
  return [word, ...alias, name, name.replace(/(?<=[a-z]{3})([123]d|loss)$/, "")];
}

// Returns whether a text has every word of the search. A word without digits that none of `texts` has whole
// is taken for a part of a name, as it is while it is being typed.
function searcher(texts) {
  const everything = texts.map(searchable).join("\n");
  const tests = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const whole = spellings(word).map(wholeWord).find((each) => each.test(everything));
    return whole ? (text) => whole.test(text) : (text) => !/\d/.test(word) && text.includes(word);
  });
  return (text) => tests.every((test) => test(searchable(text)));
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
