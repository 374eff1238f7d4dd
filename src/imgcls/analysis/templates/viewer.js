// The enlarged picture, where the reader steps through a list of cards and decides with the keyboard.

const viewer = find("#viewer");
const viewed = { list: "", cards: [], at: 0 };
const viewedCard = () => viewed.cards[viewed.at];
const canReview = (card) => Boolean(review && card.id);

function openViewer(list, at) {
  Object.assign(viewed, { list, cards: lists[list].cards });
  openDialog(viewer);
  stepTo(at);
}

function stepTo(at) {
  viewed.at = Math.max(0, Math.min(at, viewed.cards.length - 1));
  const card = viewedCard();
  const figure = viewer.querySelector("figure");
  const original = card.file && onDisk && element("a", { href: card.file, target: "_blank" }, "Open the original file");
  figure.replaceChildren(element("div", { className: "pictures" }, ...picturesOf(card)), captionOf(card, original));
  find("#place").textContent = `${viewed.at + 1} of ${viewed.cards.length}`;
  find("#copies-of").replaceChildren(...copiesOf(card.id).map(copyElement));
  find("#choices").hidden = !canReview(card);
  delete figure.dataset.id;
  delete figure.dataset.action;
  if (canReview(card)) {
    figure.dataset.id = card.id;
    showDecision(figure);
    find("[data-key=p]").hidden = !hasPredictedClass(card);
    find("#relabel").hidden = !review.can_relabel;
    picker.show(decisions.get(card.id)?.label ?? card.given);
  }
  figure.focus({ preventScroll: true });
  lists[viewed.list].turnTo?.(viewed.at);
  remember("viewed", [viewed.list, viewed.at]);
}

function copyElement(copy) {
  const caption = element("figcaption", {}, element("div", { className: "decision" }), `Its copy ${copy.id}: ${copy.truth}, ${copy.facts}`);
  const figure = element("figure", {}, element("div", { className: "picture" }, ...picturesOf(copy)), caption);
  figure.dataset.id = copy.id;
  showDecision(figure);
  return figure;
}

function undoAndShow() {
  const id = undo()?.id;
  const at = viewed.cards.findIndex((card) => card.id === id);
  stepTo(at < 0 ? viewed.at : at);
}

const hasPredictedClass = (card) => typeof card.answer === "string";

function decideAndStep(action, label) {
  decide(viewedCard(), action, label);
  stepTo(viewed.at + 1);
}

// The control that chooses a new label: a list of the classes, a box to tick for each, or a field for a number.
function makePicker() {
  if (!review.classes.length) {
    const field = element("input", { type: "number", step: "any", required: true, ariaLabel: "New value" });
    return { controls: [field], show: (label) => (field.value = label), read: () => field.valueAsNumber };
  }
  if (!review.separator) {
    const list = element("select", { ariaLabel: "New label" }, ...review.classes.map((name) => new Option(name, name)));
    return { controls: [list], show: (label) => (list.value = label), read: () => list.value };
  }
  const boxes = review.classes.map((name) => element("input", { type: "checkbox", value: name }));
  return {
    controls: boxes.map((box) => element("label", {}, box, box.value)),
    show: (label) => boxes.forEach((box) => (box.checked = label.split(review.separator).includes(box.value))),
    read: () => boxes.filter((box) => box.checked).map((box) => box.value).join(review.separator),
  };
}

const picker = review && makePicker();
if (picker) find("#picker").append(...picker.controls);

function focusPicker() {
  const control = find("#picker").querySelector("select, input");
  control.focus();
  control.select?.();
}

const movingKeys = { ArrowLeft: () => stepTo(viewed.at - 1), ArrowRight: () => stepTo(viewed.at + 1) };
const decidingKeys = {
  k: () => decideAndStep("keep"),
  p: () => hasPredictedClass(viewedCard()) && decideAndStep("relabel", viewedCard().answer),
  x: () => decideAndStep("exclude"),
  u: undoAndShow,
  r: focusPicker,
};
const actionOf = (key) => movingKeys[key] ?? (canReview(viewedCard()) ? decidingKeys[key.toLowerCase()] : undefined);

for (const keyButton of viewer.querySelectorAll("[data-key]")) {
  keyButton.addEventListener("click", () => actionOf(keyButton.dataset.key)());
}
find("#relabel").addEventListener("submit", (event) => {
  event.preventDefault();
  if (picker.read() === viewedCard().given) focusPicker(); // no other label has been chosen yet
  else decideAndStep("relabel", picker.read());
});
// Once the mouse has chosen a label, the keys are the viewer's again, and Enter confirms.
let isPointing = false;
for (const type of ["pointerdown", "keydown"]) viewer.addEventListener(type, () => (isPointing = type === "pointerdown"));
find("#picker").addEventListener("change", ({ target }) => isPointing && target.type !== "number" && find("#relabel button").focus());
// The list may have turned its page meanwhile, so the keyboard goes on from the card that was seen last.
viewer.addEventListener("close", () => {
  remember("viewed", null);
  find(`[data-place="${viewed.list} ${viewed.at}"] button`)?.focus();
});
addEventListener("load", () => lists[place.viewed?.[0]]?.cards.length && openViewer(...place.viewed));
viewer.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // In the picker, letters find a class by its name, and Enter confirms it.
  const inPicker = event.target.closest("#picker");
  const action = inPicker ? event.key === "Enter" && (() => find("#relabel").requestSubmit()) : actionOf(event.key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key in movingKeys) action(); // a key that is held down must not decide on many images
});

// Plots and the pictures that belong to no card can be enlarged too.
const loosePictures = [...document.querySelectorAll(".row > img, .cards.small img")];
lists.loose = { cards: loosePictures.map((picture) => ({ image: picture.src, facts: picture.alt })) };
loosePictures.forEach((picture, at) => {
  const opener = element("button", { className: "picture", onclick: () => openViewer("loose", at) });
  picture.replaceWith(opener);
  opener.append(picture);
});
