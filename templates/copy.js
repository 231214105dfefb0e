// Gives every block of code a button that copies it.
const COPIED_SHOWN_MS = 2000;

async function copy(block) {
  try {
    await navigator.clipboard.writeText(block.textContent);
    return true;
  } catch {
    // Plain HTTP and some frames have no clipboard. If this fails too, the text is at least selected.
    getSelection().selectAllChildren(block);
    return document.execCommand("copy");
  }
}

function addCopyButtons() {
  for (const block of all("pre")) {
    const holder = Object.assign(document.createElement("div"), { className: "copyable" });
    const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
    button.setAttribute("aria-live", "polite");
    block.replaceWith(holder);
    holder.append(block, button);
    button.addEventListener("click", async () => {
      button.textContent = (await copy(block)) ? "Copied" : "Selected";
      setTimeout(() => (button.textContent = "Copy"), COPIED_SHOWN_MS);
    });
  }
}
