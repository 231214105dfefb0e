// Ties the controls to the page's address, so that a view survives a reload and travels in a link.
// The address is #TARGET&search=...&sort=...: a fragment, since a server may refuse a query that it did not sign.
// The page is complete without any script.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const fields = all(".filters :is(input, select)");
const switches = all("[name=against]");

function viewInAddress() {
  const view = new URLSearchParams();
  for (const field of fields) if (field.value) view.set(field.id, field.value);
  for (const each of switches) if (each.checked && !each.defaultChecked) view.set(each.name, each.value);
  if (sorting) view.set("sort", sorting);
  return view.toString();
}

function show() {
  if (byId("search")) (document.querySelector(".atlas") ? filterAtlas : filterCases)();
  sortRows();
}

function changed() {
  show();
  try {
    history.replaceState(null, "", location.href.split("#")[0] + viewInAddress().replace(/^(?=.)/, "#"));
  } catch {
    // A sandboxed frame may not change its address. The view itself is right.
  }
}

function restore() {
  const before = viewInAddress();
  const view = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) {
    field.value = view.get(field.id) ?? "";
    if (field.selectedIndex < 0) field.value = ""; // a choice that this report lacks
  }
  const against = switches.find((each) => each.value === view.get(each.name)) ?? switches[0];
  if (against) against.checked = true;
  sorting = view.get("sort") ?? "";
  if (viewInAddress() !== before) show();
}

function reveal() {
  const name = location.hash.slice(1).split("&")[0];
  const target = name && byId(name);
  if (!target) return;
  const details = target.closest(".case");
  if (details) Object.assign(details, { hidden: false, open: true });
  target.scrollIntoView();
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

// A link within the page keeps the view. It must not scroll before the address changes,
// or Back would return to the case and not to the table.
function follow(event) {
  const link = event.target.closest?.("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const hash = [link.hash, viewInAddress()].filter(Boolean).join("&");
  if (hash === location.hash) reveal();
  else location.hash = hash;
}

function arrive() {
  restore();
  reveal();
}

for (const each of [...fields, ...switches]) {
  each.setAttribute("autocomplete", "off"); // the address restores it, not the browser
  each.addEventListener("input", changed);
}
for (const each of all(".filters")) each.hidden = false;
addSortButtons(changed);
addCopyButtons();
if (document.querySelector(".atlas")) addChoices();
fitToScreen();
addEventListener("click", follow);
addEventListener("hashchange", arrive);
arrive();

// Paper cannot be clicked open. Only the cases stay as the reader left them: there may be hundreds.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not(.case):not([open])");
  for (const each of openedForPrint) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of openedForPrint) each.open = false;
});
