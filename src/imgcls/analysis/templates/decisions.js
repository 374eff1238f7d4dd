// The reader's decisions: kept in the browser, taken back, and written as files. Reviewing and labelling share this.

const review = embedded("review");
const storageKey = `review:${review?.name}`;
// From an image's id to its decision, which has an `action` and, for some actions, a `label`.
let decisions = new Map();
const earlierSteps = []; // for each step, the decisions that it replaced

function useStorage(use) {
  try {
    use(localStorage);
  } catch {
    find("#unsaved").hidden = false;
  }
}

// `show` is called now, and whenever the decisions change, also in another tab.
function watchDecisions(show) {
  const load = () => {
    useStorage((storage) => (decisions = new Map(JSON.parse(storage.getItem(storageKey)))));
    show();
  };
  load();
  addEventListener("storage", load);
  addEventListener("decided", show);
}

function store(pairs) {
  for (const [id, decision] of pairs) decision ? decisions.set(id, decision) : decisions.delete(id);
  useStorage((storage) => storage.setItem(storageKey, JSON.stringify([...decisions])));
  dispatchEvent(new Event("decided"));
}

// One step, of pairs of an id and its decision.
function takeStep(pairs) {
  earlierSteps.push(pairs.map(([id]) => [id, decisions.get(id)]));
  store(pairs);
}

// Takes back the last step, and returns the id that it was about. After a reload, that is the newest decision.
function undo() {
  const pairs = earlierSteps.pop() ?? [...decisions.keys()].slice(-1).map((id) => [id, undefined]);
  store(pairs);
  return pairs[0]?.[0];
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
