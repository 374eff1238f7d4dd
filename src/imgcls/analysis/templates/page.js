for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[column].textContent;
    const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
    const order = (a, b) => (column ? number(a) - number(b) : text(a).localeCompare(text(b), undefined, { numeric: true }));
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sign * order(a, b)));
  }));
}

// Names go in through textContent, so they stay text.
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const gallery = JSON.parse(document.getElementById("gallery")?.textContent ?? "null");
const dialog = document.querySelector("dialog");
for (const button of document.querySelectorAll("button[data-cell]")) {
  button.addEventListener("click", () => {
    const { title, count, rows } = gallery.cells[button.dataset.cell];
    const shown = rows.length < count ? `the ${rows.length} surest of ${count}` : count;
    dialog.querySelector("h3").textContent = `${title} (${shown})`;
    dialog.querySelector(".cards").replaceChildren(...rows.map((row) => {
      const card = gallery.cards[row];
      const caption = element("figcaption", {}, element("b", {}, card.id), element("br"), `${card.label} ${card.confidence}`);
      return element("figure", {}, ...(card.image ? [element("img", { src: card.image, alt: "" })] : []), caption);
    }));
    dialog.showModal();
  });
}
dialog?.addEventListener("click", (event) => event.target === dialog && dialog.close());
