// A card is an image with its caption. Cards are made only when they are shown, so a large page opens at once.

const onDisk = !location.protocol.startsWith("http"); // a server would not have the originals
const cardsOf = (rows) => rows.map((row) => ({ ...gallery.cards[row], heat: gallery.heat?.[row] }));

// The lists through which the viewer steps, by name. Each has its `cards`, and may have `turnTo(at)`, which shows one.
const lists = {};

function picturesOf(card) {
  const src = card.image || (onDisk && card.file); // a page has room for only so many pictures of its own
  return [
    src ? element("img", { src, alt: card.id ?? card.facts }) : element("span", {}, "no picture"),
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

function cardElement(list, at) {
  const card = lists[list].cards[at];
  const enlarge = () => openViewer(list, at);
  const picture = element("button", { className: "picture", title: "Enlarge", onclick: enlarge }, ...picturesOf(card));
  const figure = element("figure", {}, picture, captionOf(card));
  figure.dataset.place = `${list} ${at}`;
  if (review) {
    picture.after(element(
      "div", { className: "choices" },
      button("Keep", () => decide(card, "keep")),
      review.can_relabel && button("Relabel", () => { enlarge(); focusPicker(); }),
      button("Exclude", () => decide(card, "exclude")),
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
  find(`#${container.id} + .pages`)?.remove();
  if (pages > 1) {
    container.after(element("nav", { className: "pages" }, button("Previous", () => turnBy(-1)), label, button("Next", () => turnBy(1))));
  }
  container.replaceChildren();
  turnTo(Math.min(place[container.id] ?? 0, pages - 1));
  return (item) => turnTo(Math.floor(item / perPage));
}

// The list takes the name of its container.
function showList(name, cards, perPage) {
  lists[name] = { cards };
  lists[name].turnTo = paged(document.getElementById(name), cards.length, perPage, (at) => cardElement(name, at));
}
