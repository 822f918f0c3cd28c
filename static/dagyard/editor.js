// Gives the editor's text area line numbers, indents as Python does, and shows the line that has an error.
const text = document.getElementById("text");
const numbers = document.getElementById("numbers");
const wrong = Number(text.dataset.line);
let saved = text.dataset.unsaved ? null : text.value;

function number() {
  const lines = text.value.split("\n").map((_, place) => `${place + 1}\n`);
  const mark = Object.assign(document.createElement("mark"), { textContent: lines[wrong - 1] ?? "" });
  numbers.replaceChildren(lines.slice(0, Math.max(wrong - 1, 0)).join(""), mark, lines.slice(wrong).join(""), "\n");
  numbers.scrollTop = text.scrollTop;
}

text.addEventListener("input", number);
text.addEventListener("scroll", () => (numbers.scrollTop = text.scrollTop));
text.addEventListener("keydown", (event) => {
  if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    text.form.requestSubmit();
  } else if (event.key === "Enter" && !event.isComposing) {
    const line = text.value.slice(0, text.selectionStart).split("\n").pop();
    event.preventDefault();
    // Unlike setRangeText, this keeps the undo history.
    document.execCommand("insertText", false, `\n${line.match(/^\s*/)[0]}${line.endsWith(":") ? "    " : ""}`);
  }
});
text.form.addEventListener("submit", () => (saved = text.value));
addEventListener("beforeunload", (event) => text.value !== saved && event.preventDefault());

number();
if (wrong) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, wrong - 1).reduce((sum, line) => sum + line.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start);
  text.scrollTop = (wrong - 6) * parseFloat(getComputedStyle(text).lineHeight);
}
