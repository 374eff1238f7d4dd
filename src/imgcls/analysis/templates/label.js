// The page of `label`. A decision is `label`, with a list of classes, or `skip`. A suggestion is neither until it is confirmed.

const CLASS_KEYS = [..."1234567890abcefghijklmopqrtvwxyz"]; // without the letters of Download, New, Skip and Undo
const addedKey = `${storageKey}:classes`;
const classes = [...review.classes];
useStorage((storage) => classes.push(...(JSON.parse(storage.getItem(addedKey)) ?? [])));
const unticked = new Set(); // the ids whose suggestions the reader has turned down in the grid
let ticked = new Set(); // with several labels: those of the current image
let current;

const waiting = () => gallery.cards.filter((card) => !decisions.has(card.id));
const suggestionFor = (card) => (unticked.has(card?.id) ? null : card?.suggestion);
const named = (labels) => labels.join(", ") || "no label";
const label = (labels) => ({ action: "label", labels });
const withKey = (made, key) => (key && made.append(" ", element("kbd", {}, key.toUpperCase())), made);

function answer(name) {
  if (!current) return;
  if (!review.several) return takeStep([[current.id, label([name])]]);
  ticked.delete(name) || ticked.add(name);
  showAnswers();
}

function confirmCurrent() {
  const labels = review.several ? classes.filter((name) => ticked.has(name)) : suggestionFor(current);
  if (current && labels) takeStep([[current.id, label(labels)]]);
}

const skip = () => current && takeStep([[current.id, { action: "skip" }]]);

function showCurrent() {
  const [first] = waiting();
  if (first !== current) ticked = new Set(review.several ? suggestionFor(first) : []);
  current = first;
  find("#stage").hidden = !current;
  if (!current) return;
  find("#current").replaceChildren(element("img", { src: current.image, alt: current.id }), element("figcaption", { className: "id" }, current.id));
  const ask = !classes.length ? "Add a class for this one." : review.several ? "Choose all that apply, and confirm." : "Choose the class of this one.";
  const suggests = suggestionFor(current) ? `The model suggests ${named(current.suggestion)}.`
    : review.labelled.length && !current.suggestion ? "It was drawn at random to measure the model, so it has no suggestion." : "";
  find("#question").textContent = `${counted(waiting().length, "image")} left. ${ask} ${suggests}`;
  showAnswers();
}

function showAnswers() {
  const focused = [...find("#answers").children].indexOf(document.activeElement);
  find("#answers").replaceChildren(...classes.map((name, at) => {
    const made = withKey(button(name, () => answer(name)), CLASS_KEYS[at]);
    return review.several ? Object.assign(made, { ariaPressed: String(ticked.has(name)) }) : made;
  }));
  find("#answers").children[focused]?.focus();
  const labels = review.several ? [...ticked] : suggestionFor(current);
  Object.assign(find("#confirm"), { hidden: !labels, textContent: labels && `Confirm ${named(labels)}` });
  withKey(find("#confirm"), "Enter");
}

function showSuggestions() {
  const groups = Map.groupBy(waiting().filter(suggestionFor), (card) => JSON.stringify(card.suggestion));
  const sections = [...groups.values()].map((cards) => {
    const chosen = () => cards.filter((card) => !unticked.has(card.id));
    const title = () => `Confirm ${counted(chosen().length, "image")} as ${named(cards[0].suggestion)}`;
    const accept = button(title(), () => {
      if (chosen().length) takeStep(chosen().map((card) => [card.id, label(card.suggestion)]));
      (find("#suggestions input:checked") ?? find("#undo")).focus();
    });
    const tiles = cards.map((card) => {
      const onchange = ({ target }) => {
        target.checked ? unticked.delete(card.id) : unticked.add(card.id);
        accept.textContent = title();
        showCurrent();
      };
      const box = element("input", { type: "checkbox", checked: true, onchange });
      return element("label", { className: "picture" }, box, element("img", { src: card.image, alt: card.id }));
    });
    const heading = element("h3", {}, `Suggested: ${named(cards[0].suggestion)}`);
    return element("section", { className: "group" }, heading, element("div", { className: "cards" }, ...tiles), accept);
  });
  const help = element("p", { className: "quiet" }, "Untick the wrong ones, and confirm the rest. What is left comes up above, one at a time.");
  find("#suggestions").replaceChildren(...(sections.length ? [element("h2", {}, "Confirm many at a time"), help, ...sections] : []));
}

function labelsFile() {
  const given = [...decisions].filter(([, decision]) => decision.labels).map(([id, decision]) => [id, decision.labels]);
  // Without a | in the table, training would take a space or a comma for the mark between two labels.
  const cell = (labels) => labels.join("|") + (review.several && labels.length === 1 && /[\s,;]/.test(labels[0]) ? "|" : "");
  const rows = [...review.labelled, ...given].map(([id, labels]) => csvRow([writtenId(id), cell(labels)]));
  return textFile(`labels-${rows.length}`, "csv", rows.length ? ["image_id,label", ...rows] : []);
}

function showFiles() {
  const skipped = gallery.cards.filter((card) => decisions.get(card.id)?.action === "skip").map((card) => card.mark);
  const done = waiting().length ? "" : "This round is done.";
  find("#tally").textContent = `You have labelled ${counted(decisions.size - skipped.length, "image")} in this round, and skipped ${skipped.length}. ${done}`;
  const [id, last] = [...decisions].at(-1) ?? [];
  find("#last").textContent = last ? `Last: ${id}, ${last.labels ? named(last.labels) : "skipped"}` : "";

  const file = labelsFile();
  find("#next-steps").hidden = !file;
  if (!file) return;
  withKey(Object.assign(find("#download-labels"), { textContent: `Download ${file.name}`, onclick: () => download(file) }), "d");
  const list = (key, items) => (items.length ? [quoted(`${key}=[${items.join(",")}]`)] : []);
  const forHydra = (name) => (/^[\w.-]+$/.test(name) ? name : `"${name.replace(/(\\*)("|\$\{|$)/g, (_, slashes, mark) => slashes + slashes + (mark && `\\${mark}`))}"`);
  const keys = [...list("classes", classes.map(forHydra)), ...list("skipped", [...review.skipped, ...skipped])];
  showCommand(find("#next-round"), [review.next_round, `labels=${file.name}`, ...keys].join(" "));
  showCommand(find("#training"), `${review.training} data.table=${file.name}`);
}

find("#new-class").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = find("#new-class input");
  const typed = field.value.replaceAll("|", "/").trim(); // a | stands between labels
  if (!typed) return;
  const name = classes.find((known) => known.toLowerCase() === typed.toLowerCase()) ?? typed;
  if (!classes.includes(name)) classes.push(name);
  useStorage((storage) => storage.setItem(addedKey, JSON.stringify(classes.slice(review.classes.length))));
  field.value = "";
  showCurrent();
  find("#current").focus({ preventScroll: true });
});

const actions = { s: skip, u: undo, enter: confirmCurrent, n: () => find("#new-class input").focus(), d: () => find("#download-labels").click() };
for (const [id, action] of Object.entries({ skip, undo, confirm: confirmCurrent })) find(`#${id}`).addEventListener("click", action);
// After a click the keys go on working, and Enter confirms in place of pressing that button again.
find(".labelling").addEventListener("click", ({ detail, target }) => detail && target.closest("button") && find("#current").focus({ preventScroll: true }));
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isForControl = event.target.closest("#new-class") || (key === "enter" && event.target.closest("button, a, input"));
  const name = classes[CLASS_KEYS.indexOf(key)];
  const action = actions[key] ?? (name === undefined ? null : () => answer(name));
  if (!action || isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
  // A key must not label an image that has been scrolled out of sight.
  if (find("#stage").getBoundingClientRect().bottom < 100 && current && !"ud".includes(key)) return find("#stage").scrollIntoView();
  event.preventDefault();
  if (!event.repeat) action();
});

watchDecisions(() => {
  showCurrent();
  showSuggestions();
  showFiles();
});
