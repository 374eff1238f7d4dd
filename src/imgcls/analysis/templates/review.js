// Reviewing labels: keep, exclude or relabel an image, and get the files for data.corrections and data.exclude.
// A step has the image's `id`, an `action`, and to relabel a `label`.

let decisions = new Map(); // from an id to its `action` and `label`, and `why` if the reader did not choose it

// For each copy, the cards of its whole group. The same image may stand in other lists too.
const groupsOfCopies = (gallery?.groups?.copies ?? []).map((group) => group.rows.map((row) => gallery.cards[row]));
const groupOf = new Map(groupsOfCopies.flatMap((group) => group.map((card) => [card.id, group])));
const copiesOf = (id) => (groupOf.get(id) ?? []).filter((copy) => copy.id !== id);
const isExcluded = (card) => decisions.get(card.id)?.action === "exclude";

function decide({ id, given }, action, label) {
  takeStep(action === "relabel" && label === given ? { id, action: "keep" } : { id, action, label });
}

// Of a group of copies one stays: two would be a leak, and none would lose the picture.
function applyStep({ id, action, label }) {
  const copies = copiesOf(id);
  if (action !== "exclude") {
    for (const copy of copies) isExcluded(copy) || decisions.set(copy.id, { action: "exclude", why: ", as its copy is kept" });
  } else if (copies.length && !isExcluded({ id }) && copies.every(isExcluded)) {
    // The heir is not one that the reader has excluded, nor one with another label.
    const { truth } = groupOf.get(id).find((card) => card.id === id);
    const heir = copies.find((copy) => decisions.get(copy.id).why && copy.truth === truth);
    if (heir) decisions.set(heir.id, { action: "keep", ...decisions.get(id), why: ", as its copy is excluded" });
  }
  decisions.set(id, { action, label });
}

const SUGGESTED = " (suggested)";

function replay() {
  decisions = new Map(review.spare.map((id) => [id, { action: "exclude", why: SUGGESTED }]));
  steps.forEach(applyStep);
  showFiles();
  document.querySelectorAll("figure[data-id]").forEach(showDecision);
}

function correctionsFile() {
  const labels = new Map(review.corrected);
  for (const [id, decision] of decisions) {
    if (decision.action === "relabel") labels.set(id, decision.label);
  }
  for (const id of excludedIds()) labels.delete(id);
  const own = [...labels].map((row) => (review.target ? [...row, review.target] : row));
  const rows = [...own, ...review.of_other_targets].map(([id, ...rest]) => csvRow([writtenId(id), ...rest]));
  const header = review.target || review.of_other_targets.length ? "image_id,label,target" : "image_id,label";
  return textFile("corrections", "csv", rows.length ? [header, ...rows] : []);
}

const excludedIds = () => new Set([...review.excluded, ...[...decisions.keys()].filter((id) => isExcluded({ id }))]);

function showFiles() {
  const own = [...decisions.values()].filter((decision) => decision.why !== SUGGESTED);
  const count = (action) => own.filter((decision) => decision.action === action).length;
  const suggested = decisions.size - own.length;
  const earlier = review.corrected.length + review.excluded.length;
  find("#tally").textContent = [
    `You have kept ${counted(count("keep"), "image")}, relabelled ${count("relabel")} and excluded ${count("exclude")}.`,
    suggested ? `The download also excludes ${counted(suggested, "image")} by suggestion, unless you change that.` : "",
    earlier ? "The files also hold the corrections and exclusions that this run started with." : "",
  ].join(" ");

  const files = [
    ["data.corrections", find("#download-corrections"), correctionsFile()],
    ["data.exclude", find("#download-exclusions"), textFile("exclude", "txt", [...excludedIds()].map(writtenId).map(escapeFormula))],
  ];
  const words = [review.command];
  for (const [key, downloadButton, file] of files) {
    Object.assign(downloadButton, { hidden: !file, textContent: `Download ${file?.name}`, onclick: () => download(file) });
    if (file) words.push(`${key}=${file.name}`);
  }
  find("#next-steps").hidden = words.length === 1;
  showCommand(find("#next-command"), words.join(" "));
}

const inWords = ({ action, label }) => ({ keep: "Kept", exclude: "Excluded" })[action] ?? `Relabelled as ${label === "" ? "none" : label}`;

// The page of `check` keeps whatever it does not exclude.
function showDecision(figure) {
  const decision = decisions.get(figure.dataset.id) ?? (gallery.groups && { action: "keep" });
  figure.dataset.action = decision?.action ?? "";
  figure.querySelector(".decision").textContent = decision ? inWords(decision) + (decision.why ?? "") : "Not reviewed";
}

if (find("#files")) watchSteps(replay, (step) => `${inWords(step)}, ${step.id}`);
