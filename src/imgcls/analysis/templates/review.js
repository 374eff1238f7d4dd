// The reader's decisions: keeping them in the browser, and writing them as files for data.corrections and data.exclude.

const review = embedded("review");
const storageKey = `review:${review?.name}`;
const spare = new Set(review?.spare);
// From an image's id to its decision, which has an `action` (keep, exclude or relabel) and, to relabel, a `label`.
let decisions = new Map();

function useStorage(use) {
  try {
    use(localStorage);
  } catch {
    find("#unsaved").hidden = false;
  }
}

function loadDecisions() {
  useStorage((storage) => (decisions = new Map(JSON.parse(storage.getItem(storageKey)))));
  showDecisions();
}

// With no decision, an earlier one is undone.
function decide(card, decision) {
  if (decision?.action === "relabel" && decision.label === card.given) decision = { action: "keep" };
  if (decision) decisions.set(card.id, decision);
  else decisions.delete(card.id);
  useStorage((storage) => storage.setItem(storageKey, JSON.stringify([...decisions])));
  showDecisions();
}

function decisionFor(id) {
  return decisions.get(id) ?? (spare.has(id) ? { action: "exclude", suggested: true } : undefined);
}

// The same rule as escape() in tables/writer.py: a spreadsheet must not run a name as a formula.
function escapeFormula(cell) {
  const isNumber = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/.test(cell);
  return /^'*[=+\-@]/.test(cell) && !isNumber ? `'${cell}` : cell;
}

// An id that is an absolute path is on the page without its first folders. Training finds the image by the rest.
const writtenId = (id) => id.replace(/^…\//, "");

function correctionsFile() {
  const labels = new Map(review.corrected);
  for (const [id, decision] of decisions) {
    if (decision.action === "relabel") labels.set(id, decision.label);
  }
  for (const id of excludedIds()) labels.delete(id);
  const cell = (value) => `"${escapeFormula(String(value)).replaceAll('"', '""')}"`;
  const own = [...labels].map((row) => (review.target ? [...row, review.target] : row));
  const rows = [...own, ...review.of_other_targets].map(([id, ...rest]) => [writtenId(id), ...rest].map(cell).join(","));
  const header = review.target || review.of_other_targets.length ? "image_id,label,target" : "image_id,label";
  return textFile("corrections", "csv", rows.length ? [header, ...rows] : []);
}

function excludedIds() {
  const candidates = [...spare, ...decisions.keys()];
  return new Set([...review.excluded, ...candidates.filter((id) => decisionFor(id).action === "exclude")]);
}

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

function showDecisions() {
  const count = (action) => [...decisions.values()].filter((decision) => decision.action === action).length;
  const earlier = review.corrected.length + review.excluded.length;
  find("#tally").textContent = [
    `You have kept ${counted(count("keep"), "image")}, relabelled ${count("relabel")} and excluded ${count("exclude")}.`,
    spare.size ? "The suggested exclusions stand unless you change them." : "",
    earlier ? "The files also hold the corrections and exclusions that this run started with." : "",
  ].join(" ");

  const files = [
    ["data.corrections", find("#download-corrections"), correctionsFile()],
    ["data.exclude", find("#download-exclusions"), textFile("exclude", "txt", [...excludedIds()].map(writtenId).map(escapeFormula))],
  ];
  const words = [review.command];
  for (const [key, downloadButton, file] of files) {
    Object.assign(downloadButton, { hidden: !file, textContent: `Download ${file?.name}`, onclick: () => download(file) });
    if (file) words.push(`${key}=${file.name}`);
  }
  find("#next-steps").hidden = words.length === 1;
  showCommand(find("#next-command"), words.join(" "));
  document.querySelectorAll("figure[data-id]").forEach(showDecision);
}

function showDecision(figure) {
  const decision = decisionFor(figure.dataset.id);
  const words = { keep: "Kept", exclude: "Excluded", relabel: `Relabelled as ${decision?.label === "" ? "none" : decision?.label}` };
  const undecided = gallery.groups ? "Kept" : "Not reviewed";
  figure.dataset.action = decision?.action ?? (gallery.groups ? "keep" : "");
  figure.querySelector(".decision").textContent = decision?.suggested ? "Excluded (suggested)" : words[decision?.action] ?? undecided;
}

if (find("#files")) {
  loadDecisions();
  addEventListener("storage", loadDecisions); // the same page is open in another tab
}
