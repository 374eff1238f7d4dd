// The page of `label`. A suggestion becomes a label only when it is confirmed.

const CLASS_KEYS = [..."1234567890abcefghijklmopqrtvwxyz"]; // without the letters of Download, New, Skip and Undo
const allCards = [...gallery.cards, ...gallery.earlier];
const named = (names) => names.join(", ") || "no label";
const withKey = (made, key) => (key && made.append(" ", element("kbd", {}, key.toUpperCase())), made);

// What the steps amount to. `labels` and `suggestions` lead from an id to a list of classes.
let classes, labels, suggestions, skipped, rejected;

const KINDS_OF_STEP = {
  label: {
    apply: ({ ids, names }) => ids.forEach((id) => (labels.set(id, names), skipped.delete(id))),
    describe: ({ ids, names }) => `${ids.length > 1 ? counted(ids.length, "image") : ids[0]} as ${named(names)}`,
  },
  skip: { apply: ({ id }) => (labels.delete(id), skipped.add(id)), describe: ({ id }) => `skipped ${id}` },
  reject: { apply: ({ id }) => rejected.add(id), describe: ({ id }) => `rejected the suggestion for ${id}` },
  restore: { apply: ({ id }) => rejected.delete(id), describe: ({ id }) => `restored the suggestion for ${id}` },
  add: { apply: ({ name }) => classes.push(name), describe: ({ name }) => `added the class ${name}` },
  rename: { apply: ({ name, to }) => replaceClass(name, [to]), describe: ({ name, to }) => `renamed ${name} to ${to}` },
  remove: { apply: ({ name }) => replaceClass(name, []), describe: ({ name }) => `removed the class ${name}` },
};

function replaceClass(old, replacements) {
  const replaced = (names) => [...new Set(names.flatMap((name) => (name === old ? replacements : [name])))];
  classes = replaced(classes);
  for (const namesOf of [labels, suggestions]) {
    for (const [id, names] of namesOf) {
      const left = replaced(names);
      left.length || review.several ? namesOf.set(id, left) : namesOf.delete(id);
    }
  }
}

function replay() {
  [classes, labels, skipped, rejected] = [[...review.classes], new Map(review.labelled), new Set(), new Set()];
  suggestions = new Map(gallery.cards.filter((card) => card.suggestion).map((card) => [card.id, card.suggestion]));
  for (const step of steps) KINDS_OF_STEP[step.action].apply(step);
  showCurrent();
  showTiles.forEach((show) => show());
  showFiles();
  const list = find("#edit-class select");
  list.replaceChildren(...classes.map((name) => new Option(name, name, false, name === list.value)));
}

const isWaiting = (card) => !labels.has(card.id) && !skipped.has(card.id);
const suggestionFor = (card) => (rejected.has(card.id) ? undefined : suggestions.get(card.id));
const stateOf = (card) => (labels.has(card.id) ? named(labels.get(card.id)) : skipped.has(card.id) ? "skipped" : "–");

// One image at a time: the one that the reader has picked to mend, or else the first that waits.
let current, shownOffer;
let offered; // the labels that Confirm would give it

function pick(card) {
  remember("picked", card?.id);
  showCurrent();
}

function decideCurrent(step) {
  if (!current) return;
  remember("picked", undefined);
  takeStep(step);
}

const labelCurrent = (names) => names && decideCurrent({ action: "label", ids: [current?.id], names });
const skip = () => decideCurrent({ action: "skip", id: current?.id });

function answer(name) {
  if (!review.several) return labelCurrent([name]);
  if (current) offered = classes.filter((each) => offered.includes(each) !== (each === name));
  showAnswers();
}

function showCurrent() {
  const waiting = gallery.cards.filter(isWaiting);
  current = allCards.find((card) => card.id === place.picked) ?? waiting[0];
  const offer = current && (labels.get(current.id) ?? suggestionFor(current) ?? (review.several ? [] : undefined));
  // The classes that are ticked but not yet confirmed outlive a step that is about something else.
  const key = JSON.stringify([current?.id, offer]);
  offered = key === shownOffer ? offered?.filter((name) => classes.includes(name)) : offer;
  shownOffer = key;
  const picture = current ? [element("img", { src: current.image, alt: current.id }), element("figcaption", { className: "id" }, current.id)] : [];
  find("#current").replaceChildren(...picture);
  const ask = !classes.length ? "Add a class for this one." : review.several ? "Choose all that apply, and confirm." : "Choose the class of this one.";
  find("#question").textContent = current ? `${counted(waiting.length, "image")} left. ${ask} ${remarkOn(current)}` : "This round is done. Download your labels at the end of the page.";
  showAnswers();
}

function remarkOn(card) {
  if (!isWaiting(card)) return `So far it is ${stateOf(card)}.`;
  if (suggestionFor(card)) return `The model suggests ${named(suggestionFor(card))}.`;
  return review.labelled.length && !card.suggestion && gallery.cards.includes(card) ? "It was drawn at random to measure the model, so it has no suggestion." : "";
}

function showAnswers() {
  const focused = [...find("#answers").children].indexOf(document.activeElement);
  find("#answers").replaceChildren(...classes.map((name, at) => {
    const ariaPressed = review.several ? String(Boolean(offered?.includes(name))) : null;
    return Object.assign(withKey(button(name, () => answer(name)), CLASS_KEYS[at]), { ariaPressed, disabled: !current });
  }));
  find("#answers").children[focused]?.focus();
  find("#skip").disabled = !current;
  withKey(Object.assign(find("#confirm"), { disabled: !offered, textContent: `Confirm ${offered ? named(offered) : ""}` }), "Enter");
}

// Tiles are made once and never move. Each leaves a function here that shows its state.
const showTiles = [];

function tile(card, onclick, show) {
  const caption = element("span", {});
  const made = element("button", { className: "tile", onclick }, element("img", { src: card.image, alt: card.id, loading: "lazy" }), caption);
  showTiles.push(() => show(made, caption));
  return made;
}

function suggestionSection(cards) {
  const chosen = () => cards.filter((card) => isWaiting(card) && suggestionFor(card));
  const names = () => suggestions.get(cards[0].id);
  const tiles = cards.map((card) => {
    const toggle = () => takeStep({ action: rejected.has(card.id) ? "restore" : "reject", id: card.id });
    return tile(card, toggle, (made, caption) => {
      Object.assign(made, { disabled: !isWaiting(card), ariaPressed: String(!isWaiting(card) || Boolean(suggestionFor(card))) });
      caption.textContent = !isWaiting(card) ? stateOf(card) : suggestionFor(card) ? "✓ suggested" : "✗ rejected";
    });
  });
  const heading = element("h3", {});
  const accept = button("", () => takeStep({ action: "label", ids: chosen().map((card) => card.id), names: names() }));
  accept.classList.add("accept");
  showTiles.push(() => {
    heading.textContent = `Suggested: ${names() ? named(names()) : "a class that you have removed"}`;
    accept.textContent = chosen().length ? `Confirm ${counted(chosen().length, "image")} as ${named(names())}` : "Nothing is left to confirm";
    accept.disabled = !chosen().length;
  });
  return element("section", { className: "group" }, heading, element("div", { className: "cards" }, ...tiles), accept);
}

const bySuggestion = Map.groupBy(gallery.cards.filter((card) => card.suggestion), (card) => JSON.stringify(card.suggestion));
find("#suggestions").append(...[...bySuggestion.values()].map(suggestionSection));
find("#all-images").append(...allCards.map((card) => {
  const mend = () => (pick(card), find("#stage").scrollIntoView(), find("#current").focus());
  return tile(card, mend, (_, caption) => (caption.textContent = stateOf(card)));
}));

function labelsFile() {
  // Without a | in the table, training would take a space or a comma for the mark between two labels.
  const cell = (names) => names.join("|") + (review.several && names.length === 1 && /[\s,;]/.test(names[0]) ? "|" : "");
  const rows = [...labels].map(([id, names]) => csvRow([writtenId(id), cell(names)]));
  return textFile(`labels-${rows.length}`, "csv", rows.length ? ["image_id,label", ...rows] : []);
}

function showFiles() {
  const labelled = gallery.cards.filter((card) => labels.has(card.id));
  const marks = allCards.filter((card) => skipped.has(card.id)).map((card) => card.mark);
  find("#tally").textContent = `You have labelled ${counted(labelled.length, "image")} in this round, and skipped ${marks.length}.`;

  const file = labelsFile();
  find("#next-steps").hidden = !file;
  if (!file) return;
  withKey(Object.assign(find("#download-labels"), { textContent: `Download ${file.name}`, onclick: () => download(file) }), "d");
  const list = (key, items) => (items.length ? [quoted(`${key}=[${items.join(",")}]`)] : []);
  const forHydra = (name) => (/^[\w.-]+$/.test(name) ? name : `"${name.replace(/(\\*)("|\$\{|$)/g, (_, slashes, mark) => slashes + slashes + (mark && `\\${mark}`))}"`);
  const keys = [...list("classes", classes.map(forHydra)), ...list("skipped", [...review.skipped, ...marks])];
  showCommand(find("#next-round"), [review.next_round, `labels=${file.name}`, ...keys].join(" "));
  showCommand(find("#training"), `${review.training} data.table=${file.name}`);
}

// `use` gets the name that was typed, and the class that already has that name in any case of its letters.
function onName(form, use) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const field = form.querySelector("input");
    const typed = field.value.replaceAll("|", "/").trim(); // a | stands between labels
    field.value = "";
    if (typed) use(typed, classes.find((name) => name.toLowerCase() === typed.toLowerCase()));
  });
}

const editedClass = () => find("#edit-class select").value;
onName(find("#new-class"), (name, known) => {
  if (!known) takeStep({ action: "add", name });
  find("#current").focus({ preventScroll: true });
});
onName(find("#edit-class"), (typed, known) => {
  const name = editedClass();
  if (name && typed !== name) takeStep({ action: "rename", name, to: known && known !== name ? known : typed });
});
find("#remove-class").addEventListener("click", () => editedClass() && takeStep({ action: "remove", name: editedClass() }));

const actions = {
  s: skip,
  u: undo,
  enter: () => labelCurrent(offered),
  escape: () => pick(undefined),
  n: () => find("#new-class input").focus(),
  d: () => find("#next-steps").hidden || find("#download-labels").click(),
};
find("#skip").addEventListener("click", skip);
find("#confirm").addEventListener("click", actions.enter);
// After a click the keys go on working, and Enter confirms in place of pressing that button again.
find("#stage").addEventListener("click", ({ detail, target }) => detail && target.closest("button") && find("#current").focus({ preventScroll: true }));
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isForControl = event.target.closest("input, select") || (key === "enter" && event.target.closest("button, a"));
  const name = classes[CLASS_KEYS.indexOf(key)];
  const action = actions[key] ?? (name === undefined ? null : () => answer(name));
  if (!action || isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
  // A key must not label an image that has been scrolled out of sight.
  if (find("#current").getBoundingClientRect().bottom < 100 && current && !"ud".includes(key)) return find("#stage").scrollIntoView();
  event.preventDefault();
  if (!event.repeat) action();
});

watchSteps(replay, (step) => KINDS_OF_STEP[step.action].describe(step));
