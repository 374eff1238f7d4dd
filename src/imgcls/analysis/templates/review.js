// Reviewing labels: keep, exclude or relabel an image, and get the files for data.corrections and data.exclude.

const spare = new Set(review?.spare);

// Of a group of copies only one may stay, or a leak would enter the download. So keeping one excludes the others.
function decide(card, decision) {
  if (decision.action === "relabel" && decision.label === card.given) decision = { action: "keep" };
  const others = decision.action === "exclude" ? [] : card.copies ?? [];
  const kept = others.filter((copy) => decisionFor(copy.id)?.action !== "exclude");
  takeStep([[card.id, decision], ...kept.map((copy) => [copy.id, { action: "exclude", inPlaceOf: card.id }])]);
}

function decisionFor(id) {
  return decisions.get(id) ?? (spare.has(id) ? { action: "exclude", suggested: true } : undefined);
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

function excludedIds() {
  const candidates = [...spare, ...decisions.keys()];
  return new Set([...review.excluded, ...candidates.filter((id) => decisionFor(id).action === "exclude")]);
}

function showDecisions() {
  const count = (action) => [...decisions.values()].filter((decision) => decision.action === action).length;
  const suggested = [...spare].filter((id) => !decisions.has(id)).length;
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
  document.querySelectorAll("figure[data-id]").forEach(showDecision);
}

function showDecision(figure) {
  const decision = decisionFor(figure.dataset.id);
  const words = { keep: "Kept", exclude: "Excluded", relabel: `Relabelled as ${decision?.label === "" ? "none" : decision?.label}` };
  const undecided = gallery.groups ? "Kept" : "Not reviewed";
  figure.dataset.action = decision?.action ?? (gallery.groups ? "keep" : "");
  const why = decision?.suggested ? " (suggested)" : decision?.inPlaceOf ? ", as its copy is kept" : "";
  figure.querySelector(".decision").textContent = (words[decision?.action] ?? undecided) + why;
}

if (find("#files")) watchDecisions(showDecisions);
