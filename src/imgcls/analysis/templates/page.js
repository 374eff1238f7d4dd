// What every part of a page uses. The templates put this file and the other scripts into one script element.

const find = (selector) => document.querySelector(selector);
const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const gallery = embedded("gallery");

// Names and ids go in as text nodes, so they never become markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const button = (text, onclick) => element("button", { className: "action", type: "button", onclick }, text);

function copyButton(title, source) {
  const made = button(title, () => {
    // Unlike navigator.clipboard, this also works where the page is served over plain HTTP.
    document.addEventListener("copy", (event) => {
      event.clipboardData.setData("text/plain", source.textContent);
      event.preventDefault();
    }, { once: true });
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
    made.textContent = "Copied";
    setTimeout(() => (made.textContent = title), 1200);
  });
  return made;
}

for (const command of document.querySelectorAll("pre.command, #next-command, #threshold pre, #recall pre")) {
  command.after(copyButton("Copy the command", command), element("p", { className: "stops", hidden: true }, "Before you run it, type the folders in place of …"));
}

// An empty text hides the command. A … stands for folders that the page does not name.
function showCommand(command, text) {
  const copy = command.nextElementSibling;
  command.textContent = text;
  command.hidden = copy.hidden = !text;
  copy.nextElementSibling.hidden = !text.includes("…");
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => header.querySelector("button")?.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[column].textContent;
    const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
    const order = (a, b) => (column ? number(a) - number(b) : text(a).localeCompare(text(b), undefined, { numeric: true }));
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sign * order(a, b)));
  }));
}

// A click beside a dialog closes it.
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
    const box = dialog.getBoundingClientRect();
    if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
  });
}

// The second half of a double click would land on whatever the first has opened, closed or stepped to.
// Not every browser counts taps as it counts clicks, so those are told by their time and place.
let lastPress, isSecondTap;
addEventListener("pointerdown", (press) => {
  const isNear = lastPress && press.timeStamp - lastPress.timeStamp < 350 && Math.hypot(press.x - lastPress.x, press.y - lastPress.y) < 30;
  isSecondTap = isNear && press.pointerType !== "mouse";
  lastPress = press;
}, true);
addEventListener("click", (event) => {
  const isSecond = event.detail > 1 || (event.detail === 1 && isSecondTap); // a key's click has the detail 0
  if (!isSecond || event.target.closest("[data-key^=Arrow], th, summary, label, input")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// The reader's place is kept in this entry of the browser's history, which outlives a reload.
const place = history.state?.place ?? {};
const openDialogs = [];

function remember(key, value) {
  place[key] = value;
  history.replaceState({ ...history.state, place }, "");
}

// While a dialog is open the history has one more entry, so that Back closes the dialog and stays on the page.
function openDialog(dialog) {
  if (!history.state?.hasDialog) history.pushState({ place, hasDialog: true }, "");
  openDialogs.push(dialog);
  dialog.showModal();
}

let isLeavingDialogs = false;
addEventListener("popstate", () => {
  if (!isLeavingDialogs) openDialogs.at(-1)?.close();
  isLeavingDialogs = false;
  history.replaceState({ ...history.state, place }, "");
  if (openDialogs.some((dialog) => dialog.open)) history.pushState({ place, hasDialog: true }, "");
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => {
    openDialogs.splice(openDialogs.indexOf(dialog), 1);
    if (openDialogs.length || !history.state?.hasDialog || isLeavingDialogs) return;
    isLeavingDialogs = true;
    history.back();
  });
}

// A link of the contents also takes the keyboard to its section.
for (const link of document.querySelectorAll("#contents a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const section = find(link.getAttribute("href"));
    section.scrollIntoView();
    section.querySelector("input, button")?.focus();
  });
}

const quoted = (word) => (/^[\w=:.+/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
