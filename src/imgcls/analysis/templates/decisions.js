// The reader's decisions, for reviewing and labelling alike. Only the list of steps is stored. A page replays them to
// find what is decided, so Undo drops the last step, and a reload and a second tab arrive at the same result.

const review = embedded("review");
const storageKey = `steps:${review?.name}`;
let steps = [];

// Once the browser has refused, the steps live on in this tab alone.
function useStorage(use) {
  try {
    if (find("#unsaved").hidden) use(localStorage);
  } catch {
    find("#unsaved").hidden = false;
  }
}

const loadSteps = () => useStorage((storage) => (steps = JSON.parse(storage.getItem(storageKey)) ?? []));

function changeSteps(change) {
  loadSteps(); // another tab may have been quicker than its news
  const changed = change();
  useStorage((storage) => storage.setItem(storageKey, JSON.stringify(steps)));
  dispatchEvent(new Event("decided"));
  return changed;
}

const takeStep = (step) => changeSteps(() => steps.push(step));
const undo = () => changeSteps(() => steps.pop());

// `replay` is called now, and whenever the steps may have changed: here, in another tab, or while the page was left.
function watchSteps(replay, describe) {
  const refresh = () => {
    loadSteps();
    replay();
    for (const line of document.querySelectorAll(".last")) line.textContent = steps.length ? `Last step: ${describe(steps.at(-1))}` : "";
    for (const undoButton of document.querySelectorAll("#undo, [data-key=u]")) undoButton.disabled = !steps.length;
  };
  for (const type of ["decided", "storage", "pageshow"]) addEventListener(type, refresh);
  find("#undo").addEventListener("click", undo);
  refresh();
}

// The same rule as escape() in tables/writer.py: a spreadsheet must not run a name as a formula.
function escapeFormula(cell) {
  const isNumber = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/.test(cell);
  return /^'*[=+\-@]/.test(cell) && !isNumber ? `'${cell}` : cell;
}

// An id that is an absolute path is on the page without its first folders. Training finds the image by the rest.
const writtenId = (id) => id.replace(/^…\//, "");

const csvRow = (cells) => cells.map((cell) => `"${escapeFormula(String(cell)).replaceAll('"', '""')}"`).join(",");

// The name depends on the content. A browser renames a second download of one name, and the command would read the first.
function textFile(stem, suffix, lines) {
  const text = lines.map((line) => `${line}\n`).join("");
  let hash = 0;
  for (const character of text) hash = (Math.imul(hash, 31) + character.codePointAt(0)) >>> 0;
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // it says UTF-8, to Excel and whatever data.encoding is
  return text ? { name: `${stem}-${hash.toString(36)}.${suffix}`, text: mark + text } : null;
}

function download(file) {
  const address = URL.createObjectURL(new Blob([file.text], { type: "application/octet-stream" }));
  element("a", { href: address, download: file.name }).click();
}
