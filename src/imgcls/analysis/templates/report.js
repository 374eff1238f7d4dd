// A run's report: its mistakes, its suspect labels, the images behind each count, and the choice of a threshold.

function showCards(container, rows) {
  const cards = cardsOf(rows);
  container.replaceChildren(...cards.map((_, at) => cardElement(cards, at)));
}

if (gallery) showCards(find("#mistakes"), gallery.mistakes);

if (find("#suspect-cards")) {
  const suspects = gallery.suspects.map((row) => gallery.cards[row]);
  const turnToItem = paged(find("#suspect-cards"), suspects.length, 20, (at) => cardElement(suspects, at, (to) => turnToItem(to)));
}

for (const count of document.querySelectorAll("button[data-cell]")) {
  count.addEventListener("click", () => {
    const cell = gallery.cells[count.dataset.cell];
    const shown = cell.rows.length < cell.count ? `this page holds ${cell.rows.length} of ${cell.count}` : cell.count;
    find("#cell h3").textContent = `${cell.title} (${shown})`;
    showCards(find("#cell .cards"), cell.rows);
    find("#cell").showModal();
  });
}

function showThreshold() {
  const { images, checkpoint } = find("#threshold").dataset;
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const wanted = find("#threshold input").valueAsNumber / 100;
  const levels = embedded("levels"); // from the lowest threshold to the most accurate one
  const level = levels.find((each) => each.accuracy >= wanted - 1e-12);
  const command = find("#threshold pre");
  command.hidden = command.nextElementSibling.hidden = !level;
  if (!level) {
    const best = `The highest accuracy that a threshold gives is ${Math.floor(1000 * levels.at(-1).accuracy + 1e-9) / 10}%.`;
    find("#threshold output").textContent = isNaN(wanted) ? "Type a percentage." : `No threshold reaches that. ${best}`;
    return;
  }
  const answered = Math.round(level.answered * images);
  find("#threshold output").textContent = [
    level.least ? `Answer only where the confidence is at least ${level.least}.` : "No threshold is needed.",
    `That leaves ${percent(1 - level.answered)} of the images unanswered.`,
    `Of the ${counted(answered, "answer")}, ${percent(level.accuracy)} are right.`,
    answered < 100 ? "So few answers make this a rough estimate." : "",
  ].join(" ");
  command.textContent = `imgcls predict ${checkpoint} input=new_images min_confidence=${level.least}`;
}

if (find("#threshold")) {
  find("#threshold input").addEventListener("input", showThreshold);
  showThreshold();
}
