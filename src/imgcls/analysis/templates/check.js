// The page of `check`: each group of copies, look-alikes or second shots, side by side.

for (const [kind, groups] of Object.entries(gallery.groups).filter(([, groups]) => groups.length)) {
  // The viewer steps through all the groups, so their cards form one list.
  const cards = cardsOf(groups.flatMap((group) => group.rows));
  const groupOfCard = groups.flatMap((group, number) => group.rows.map(() => number));
  lists[kind] = { cards, turnTo: (at) => turnToGroup(groupOfCard[at]) };
  const turnToGroup = paged(document.getElementById(kind), groups.length, 8, (number) => {
    const group = groups[number];
    const first = groupOfCard.indexOf(number);
    const notes = [
      `Group ${number + 1} has ${counted(group.count, "image")}.`,
      kind === "groups" ? `They share ${group.shares}.` : "",
      group.rows.length < group.count ? `The first ${group.rows.length} are shown.` : "",
      group.labels_differ ? "Their labels differ." : "",
      group.splits_differ ? "They are in different splits." : "",
    ];
    const members = group.rows.map((_, at) => cardElement(kind, first + at));
    return element("section", { className: "group" }, element("h3", {}, notes.join(" ")), element("div", { className: "cards" }, ...members));
  });
}
