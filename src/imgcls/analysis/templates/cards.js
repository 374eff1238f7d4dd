// A card is an image with its caption. Cards are made only when they are shown, so a large page opens at once.

function picturesOf(card) {
  return [
    card.image ? element("img", { src: card.image, alt: card.id ?? card.facts }) : element("span", {}, "no picture"),
    card.heat && element("img", { src: card.heat, alt: "heat map" }),
  ];
}

function captionOf(card, ...more) {
  const line = (...parts) => element("div", {}, ...parts);
  const name = (text) => element("b", {}, text);
  if (!card.id) return element("figcaption", {}, card.facts);
  const id = element("span", { className: "id" }, card.id);
  return element(
    "figcaption", {},
    review && element("div", { className: "decision" }),
    line("labelled ", name(card.truth)),
    card.label && line("predicted ", name(card.label), ` ${card.confidence}`),
    ...(card.errors ?? []).map((error) => element("div", { className: "stops" }, error)),
    card.facts && line(card.facts),
    line(id, " ", copyButton("Copy id", id), " ", ...more),
  );
}

// The card at a place in a list, through which the viewer can then step.
function cardElement(cards, at, onStep) {
  const card = cards[at];
  const enlarge = () => openViewer(cards, at, onStep);
  const picture = element("button", { className: "picture", title: "Enlarge", onclick: enlarge }, ...picturesOf(card));
  const figure = element("figure", {}, picture, captionOf(card));
  if (review) {
    picture.after(element(
      "div", { className: "choices" },
      button("Keep", () => decide(card, { action: "keep" })),
      review.can_relabel && button("Relabel", () => { enlarge(); review.classes.length || focusPicker(); }),
      button("Exclude", () => decide(card, { action: "exclude" })),
    ));
    figure.dataset.id = card.id;
    showDecision(figure);
  }
  return figure;
}

// Shows `count` items in `container`, a page at a time. Returns a function that turns to the page of an item.
function paged(container, count, perPage, makeItem) {
  const pages = Math.ceil(count / perPage);
  const label = element("span", { className: "quiet" });
  let current;
  const turnTo = (page) => {
    if (page === current || page < 0 || page >= pages) return;
    current = page;
    remember(container.id, page);
    const first = page * perPage;
    container.replaceChildren(...Array.from({ length: Math.min(perPage, count - first) }, (_, at) => makeItem(first + at)));
    label.textContent = `Page ${page + 1} of ${pages}`;
  };
  const turnBy = (step) => {
    turnTo(current + step);
    container.firstElementChild.scrollIntoView({ block: "nearest" });
    container.querySelector("button").focus({ preventScroll: true });
  };
  if (pages > 1) {
    container.after(element("nav", {}, button("Previous", () => turnBy(-1)), label, button("Next", () => turnBy(1))));
  }
  turnTo(Math.min(remembered[container.id] ?? 0, pages - 1));
  return (item) => turnTo(Math.floor(item / perPage));
}

const cardsOf = (rows) => rows.map((row) => ({ ...gallery.cards[row], heat: gallery.heat?.[row] }));

// The page may have turned while the viewer was open, so the keyboard goes on from the card that was seen last.
viewer.addEventListener("close", () => {
  const isLastSeen = (figure) => figure.dataset.id === viewedCard().id;
  if (document.activeElement !== document.body && !viewer.contains(document.activeElement)) return;
  [...document.querySelectorAll("#suspect-cards figure, .group figure")].find(isLastSeen)?.querySelector("button").focus();
});

// After a reload, the viewer opens again at the picture that it showed.
addEventListener("load", () => {
  const figures = [...document.querySelectorAll("#suspect-cards figure, .group figure")];
  figures.find((figure) => figure.dataset.id === remembered.viewed)?.querySelector("button").click();
});
