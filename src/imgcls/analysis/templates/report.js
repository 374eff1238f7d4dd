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
    openDialog(find("#cell"));
  });
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function describeAnswers(split, { images, answered, right }) {
  const unanswered = `On the ${split} images, that leaves ${percent(1 - answered / images)} unanswered.`;
  return answered ? `${unanswered} Of the ${counted(answered, "answer")}, ${percent(right / answered)} are right.` : unanswered;
}

function showThreshold() {
  const { split, checkpoint } = find("#threshold").dataset;
  const wanted = typedShare(find("#threshold input"));
  const levels = embedded("levels"); // from the lowest threshold to the one that promises most
  const level = levels.find((each) => each.promised >= wanted - 1e-12);
  const output = find("#threshold output");
  showCommand(find("#threshold pre"), level ? `imgcls predict ${checkpoint} input=new_images min_confidence=${level.least}` : "");
  if (!level) {
    const most = `The most that these ${split} images can promise is ${percent(levels.at(-1).promised)}. More images could prove more.`;
    output.textContent = isNaN(wanted) ? "Type a percentage." : `No threshold is sure to reach that. ${most}`;
    return;
  }
  const { test } = level;
  output.textContent = [
    find("#threshold input").valueAsNumber <= 1 ? `That is read as ${percent(wanted)}.` : "",
    level.least ? `Answer only where the confidence is at least ${level.least}.` : "No threshold is needed.",
    `Expect at least ${percent(level.promised)} of the answers to be right.`,
    test ? describeAnswers("test", test) : describeAnswers(split, level.chosen),
    test && test.right < wanted * test.answered ? `That falls short: the test images may be too few, or unlike the ${split} images.` : "",
  ].join(" ");
}

if (find("#threshold")) {
  find("#threshold input").addEventListener("input", showThreshold);
  showThreshold();
}

// Nobody wants under 1% of the answers to be right, so 0.95 means 95%.
function typedShare(field) {
  const typed = field.valueAsNumber;
  return typed <= 1 ? typed : typed / 100;
}

function showRecall() {
  const { split, checkpoint } = find("#threshold").dataset;
  const name = find("#recall select").value;
  const wanted = Math.round(1000 * typedShare(find("#recall input"))) / 1000;
  const { positives, levels } = embedded("recall-levels")[name];
  const isValid = wanted >= 0.5 && wanted < 1;
  const level = isValid && levels.findLast((each) => each.promised >= wanted);
  const keys = `min_recall=${wanted} ${quoted(`positive=${find("#recall").dataset.prefix}${name}`)}`;
  showCommand(find("#recall pre"), level ? `imgcls predict ${checkpoint} input=new_images ${keys}` : "");
  const needed = Math.ceil(Math.log(0.05) / Math.log(wanted));
  find("#recall output").textContent = !isValid ? "Type a percentage from 50 to 99.9." : !level
    ? `To be sure of that takes ${needed} ${split} images of ${name}, and there are ${positives}. A group is worth less than as many single images. imgcls crossval holds out every image.`
    : `Answer ${name} wherever its probability is at least ${level.threshold}. Of ${level.negatives} other ${split} images, `
      + `that makes ${counted(level.false_alarms, "false alarm")}, in place of ${level.usual_false_alarms}.`;
}

if (find("#recall")) {
  find("#recall").addEventListener("input", showRecall);
  showRecall();
}
