// Takes the photos, hands them to worker.js, and shows the answers.
"use strict";

const element = (id) => document.getElementById(id);
const about = JSON.parse(element("about").textContent);
const fields = [...document.querySelectorAll(".column")];
const waiting = []; // the worker answers in the order in which it is asked
const rows = [];
let worker, isLoaded = false;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function show(text, share = null) {
  element("status").textContent = text;
  element("progress").hidden = share === null;
  element("progress").value = share ?? 0;
}

function fail(text) {
  show(text);
  element("status").className = "fault";
  element("drop").hidden = true;
  worker = null;
}

function showCount() {
  const unread = rows.filter((row) => !row.outputs).length, total = rows.length + waiting.length;
  element("download").hidden = !rows.length || waiting.length > 0;
  if (waiting.length) show(`Looking at photo ${rows.length + 1} of ${total}`, rows.length / total);
  else if (!total) show("Ready");
  else show(`${total - unread} answered` + (unread ? `, ${unread} could not be read` : ""));
}

function ask(files) {
  if (!worker || !fields.every((field) => field.reportValidity())) return;
  const cells = fields.map((field) => field.value);
  for (const file of files) {
    waiting.push({ name: file.name, cells });
    worker.postMessage({ file, cells });
  }
  if (isLoaded) showCount();
}

// One target's label and confidence, as `predict` decides them.
function answer(target, outputs) {
  const prefix = target.name && `${target.name}_`;
  if (!target.classes.length) return { label: outputs[`${prefix}value`][0], shares: [] };
  const shares = outputs[`${prefix}probabilities`].map((share) => Number(share.toFixed(6)));
  const decided = outputs[`${prefix}label`];
  if (target.task === "multilabel") {
    const given = target.classes.filter((_, at) => (decided ? decided[at] : shares[at] > 0.5));
    const confidence = shares.reduce((least, share) => Math.min(least, Math.max(share, 1 - share)), 1);
    return { label: given.join(target.classes.join("").includes(" ") ? "|" : " "), confidence, shares };
  }
  const place = decided ? decided[0] : shares.indexOf(shares.reduce((most, share) => Math.max(most, share)));
  return { label: target.classes[place], confidence: shares[place], shares };
}

const percent = (share) => (share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

function addCard({ name, cells, outputs, thumbnail, error }) {
  const card = document.createElement("article");
  if (thumbnail) Object.assign(add(card, "img"), { src: URL.createObjectURL(thumbnail), alt: "" });
  const text = add(card, "div");
  if (error) add(text, "p", `No answer: ${error}`, "fault");
  for (const target of outputs ? about.targets : []) {
    const { label, confidence, shares } = answer(target, outputs);
    const shown = shares.length ? label || "no label" : label.toLocaleString(undefined, { maximumSignificantDigits: 7 });
    const title = add(text, "h2", (target.name && `${target.name}: `) + shown + " ");
    if (shares.length) add(title, "small", `${percent(confidence)} sure`);
    for (const at of [...shares.keys()].sort((one, other) => shares[other] - shares[one]).slice(0, 3)) {
      const line = add(text, "p", "", "share");
      line.style.setProperty("--share", `${100 * shares[at]}%`);
      add(line, "span", target.classes[at]);
      add(line, "span", percent(shares[at]));
    }
  }
  if (cells.length) add(text, "p", about.columns.map(([title], at) => `${title}: ${cells[at] || "unknown"}`).join(", "), "quiet");
  add(text, "p", name, "quiet name").title = name;
  element("answers").prepend(card);
}

// The table that `predict probabilities=true` writes.
function table() {
  const titles = ({ name, classes }) => {
    const more = classes.length ? ["confidence", ...classes.map((each) => `p_${each}`)] : [];
    return [name || "label", ...more.map((title) => (name && `${name}_`) + title)];
  };
  const cellsOf = (target, outputs) => {
    if (!outputs) return titles(target).map(() => "");
    const { label, confidence, shares } = answer(target, outputs);
    return [String(label), ...(shares.length ? [confidence, ...shares] : []).map((share) => share.toFixed(6))];
  };
  const quoted = (cell) => {
    const isFormula = /^'*[=+\-@]/.test(cell) && !/^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(cell); // to a spreadsheet
    const safe = isFormula ? `'${cell}` : cell;
    return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  const lines = rows.map((row) => [row.name, ...about.targets.flatMap((target) => cellsOf(target, row.outputs))]);
  return [["image_id", ...about.targets.flatMap(titles)], ...lines].map((line) => line.map(quoted).join(",") + "\n");
}

function receive({ data }) {
  if (data.failed) return fail(`The model could not be loaded: ${data.failed}`);
  if (data.total) {
    const [loaded, total] = [data.loaded, data.total].map((bytes) => (bytes / 1e6).toFixed(1));
    return show(`Loading the model: ${loaded} of ${total} MB`, data.loaded / data.total);
  }
  if (isLoaded) {
    rows.push({ ...waiting.shift(), ...data });
    addCard(rows.at(-1));
  }
  isLoaded = true;
  showCount();
}

for (const picker of [element("files"), element("camera")]) {
  picker.onchange = () => {
    ask([...picker.files]);
    picker.value = ""; // or the same photo could not be chosen twice
  };
}
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    element("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") ask([...event.dataTransfer.files]);
  });
}
element("download").onclick = () => {
  const href = URL.createObjectURL(new Blob(table(), { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "answers.csv" }).click();
};

if (location.protocol === "file:") {
  fail("A browser loads a model only from a web server. In this page's folder, run “python -m http.server 8000 --bind 127.0.0.1”, and open http://localhost:8000");
} else {
  worker = new Worker(about.files["worker.js"].address, { type: "module" });
  worker.onmessage = receive;
  worker.onerror = () => fail("The model could not be started. Reload the page, or try a newer browser.");
  worker.postMessage({ about });
}
