// A run's report: its mistakes, its suspect labels, the images behind each count, and the choice of a threshold.

if (gallery) showList("mistakes", cardsOf(gallery.mistakes), 24);
if (find("#unusual")) showList("unusual", cardsOf(gallery.unusual), 24);
if (find("#suspect-cards")) showList("suspect-cards", gallery.suspects.map((row) => gallery.cards[row]), 20);

function openCell(number) {
  const { title, count, rows } = gallery.cells[number];
  find("#cell h3").textContent = `${title} (${count.toLocaleString("en")})`;
  find("#cell-rest").textContent = rows.length < count ? `This page has room for ${rows.length} of them. The table in predictions/, beside it, lists them all.` : "";
  showList("cell-cards", cardsOf(rows), 20);
  remember("cell", number);
  openDialog(find("#cell"));
}

for (const count of document.querySelectorAll("button[data-cell]")) count.addEventListener("click", () => openCell(count.dataset.cell));
find("#cell").addEventListener("close", () => ["cell", "cell-cards"].forEach((key) => remember(key, null)));
if (gallery?.cells[place.cell]) openCell(place.cell);

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function describeAnswers(split, { images, answered, right }) {
  const unanswered = `On the ${split} images, that leaves ${percent(1 - answered / images)} unanswered.`;
  return answered ? `${unanswered} Of the ${counted(answered, "answer")}, ${percent(right / answered)} are right.` : unanswered;
}

// Nobody wants under 1% of the answers to be right, so 0.95 means 95%.
function typedShare(field) {
  const typed = field.valueAsNumber;
  return typed <= 1 ? typed : typed / 100;
}

function predictCommand(...keys) {
  return [`imgcls predict ${find("#threshold").dataset.checkpoint} input=new_images`, ...keys.map(quoted)].join(" ");
}

function showThreshold() {
  const { split, prefix } = find("#threshold").dataset;
  const wanted = typedShare(find("#threshold input"));
  const levels = embedded("levels"); // from the lowest threshold to the one that promises most
  const reached = levels.find((each) => each.promised >= wanted - 1e-12);
  const { least, promised, chosen, test } = reached ?? levels.at(-1);
  const isValid = wanted >= 0 && wanted <= 1;
  const fallsShort = test && test.right < promised * test.answered;
  showCommand(find("#threshold pre"), isValid ? predictCommand(`min_confidence=${prefix}${least}`) : "");
  find("#threshold output").textContent = !isValid ? "Type a percentage from 0 to 100." : [
    find("#threshold input").valueAsNumber <= 1 ? `That is read as ${percent(wanted)}.` : "",
    reached ? "" : `No threshold is sure to reach that, though more ${split} images could prove more. This is the best that can be had.`,
    least ? `Answer only where the confidence is at least ${least}.` : "Answer every image.",
    fallsShort ? "" : `Expect at least ${percent(promised)} of the answers to be right.`,
    test ? describeAnswers("test", test) : describeAnswers(split, chosen),
    fallsShort ? `That falls short of what the ${split} images promised, so go by the test figure. The test images may be few, or of another kind.` : "",
  ].join(" ");
}

function showRecall() {
  const { split, prefix } = find("#threshold").dataset;
  const name = find("#recall select").value;
  const wanted = Math.round(1000 * typedShare(find("#recall input"))) / 1000;
  const { positives, levels } = embedded("recall-levels")[name];
  const offered = Math.min(wanted, Math.floor(1000 * Math.max(0, ...levels.map((each) => each.promised))) / 1000);
  const isValid = wanted >= 0.5 && wanted < 1;
  const level = isValid && levels.findLast((each) => each.promised >= offered);
  const needed = Math.ceil(Math.log(0.05) / Math.log(wanted));
  showCommand(find("#recall pre"), level ? predictCommand(`min_recall=${offered}`, `positive=${prefix}${name}`) : "");
  find("#recall output").textContent = !isValid ? "Type a percentage from 50 to 99.9." : [
    offered < wanted ? `To be sure of that takes ${needed} ${split} images of ${name}, and there are ${positives}. A group is worth less than as many single images. imgcls crossval holds out every image.` : "",
    level && offered < wanted ? `The best that can be had is ${percent(offered)}.` : "",
    level ? `Answer ${name} wherever its probability is at least ${level.threshold}. Of ${level.negatives} other ${split} images, `
      + `that makes ${counted(level.false_alarms, "false alarm")}, in place of ${level.usual_false_alarms}.` : "",
  ].join(" ");
}

for (const [form, show] of [[find("#threshold"), showThreshold], [find("#recall"), showRecall]]) {
  form?.addEventListener("input", show);
  if (form) show();
}
