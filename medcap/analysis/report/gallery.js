// Filters and orders the cards. One object, `filter`, sets the controls and the list, and the history keeps it.
const FIRST_CARDS = 8, MORE_CARDS = 24;
// `edition` tells a filter that was kept for an earlier page at this address, whose numbers meant other things.
const UNFILTERED = {
  query: "", within: "", order: "best", score: 0, pictured: false, selection: null, edition: byId("gallery-data").textContent.length,
};
const counted = (count) => count.toLocaleString("en");
let filter, matches = [];

function searchable(entry, within) {
  if (within && VERDICTS.includes(within)) return entry.claims[within] ?? [];
  if (!entry.said) return within ? [entry[within]].flat() : [entry.id, entry.caption, ...entry.references];
  const concepts = within === "missed" ? missed(entry)
    : within ? entry.said.filter((concept) => verdict(entry, concept) === within)
    : [...entry.said, ...missed(entry)];
  return [...(within ? [] : [entry.id]), ...concepts.flatMap((concept) => gallery.concepts[concept])];
}

function matching({ query, within, selection }) {
  const words = query.toLowerCase().split(/\s+/);
  const entries = gallery.selections[selection]?.ranks.map((rank) => gallery.entries[rank]) ?? gallery.entries;
  return entries.filter((entry) => {
    const text = searchable(entry, within).join("\n").toLowerCase();
    // The tables spell a word with no punctuation, so "thinwalled" must find "thin-walled".
    const plain = text.replace(/\p{P}/gu, "");
    return (text || !within) && words.every((word) => text.includes(word) || plain.includes(word));
  });
}

function showMore(count) {
  const cards = byId("cards"), shown = cards.children.length;
  cards.append(...matches.slice(shown, shown + count).map((entry) => card(entry, filter.score)));
  byId("more").hidden = shown + count >= matches.length;
  byId("shown").textContent = byId("more").hidden ? "" : `Shown: the first ${counted(shown + count)} of ${counted(matches.length)}.`;
}

function apply(wanted) {
  filter = wanted;
  for (const id of ["query", "within", "order", "score"]) if (byId(id).value !== String(filter[id])) byId(id).value = filter[id];
  byId("pictured").checked = filter.pictured;

  const found = matching(filter), { title, lower_is_better } = gallery.scores[filter.score];
  const sign = (filter.order === "worst") === lower_is_better ? -1 : 1, value = (entry) => scoreOf(entry, filter.score);
  matches = found.filter((entry) => entry.picture || !filter.pictured);
  matches.sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b)));

  const bare = found.length - matches.length, selection = gallery.selections[filter.selection];
  const searched = filter.query || filter.within ? [filter.query && `“${filter.query}”`, byId("within").selectedOptions[0].text] : [];
  byId("selection").textContent = selection ? selection.title + "." : "";
  byId("found").textContent = `${counted(matches.length)} of ${counted(gallery.entries.length)}` + (bare ? `, and ${counted(bare)} with no picture` : "");
  byId("filtered").textContent = (searched.length ? `· ${searched.join(" ").trim()} ` : "") + `· ${filter.order} first, by ${title}`;
  byId("clear").hidden = !(selection || searched.length);
  byId("cards").replaceChildren();
  showMore(FIRST_CARDS);
}

function change(changes) {
  apply({ ...filter, ...changes });
  history.replaceState(filter, "");
}

// A link shows the images that it counts and no others, whatever the filter was. Back undoes it.
function follow(link) {
  const score = Math.max(gallery.scores.findIndex(({ name }) => name === link.dataset.score), 0);
  history.pushState({ ...UNFILTERED, order: "worst", score, selection: link.dataset.show || null }, "");
  apply(history.state);
  byId("filters").focus({ preventScroll: true });
  byId("filters").scrollIntoView();
}

byId("score").append(...gallery.scores.map(({ title }, place) => new Option("by " + title, place)));
byId("filters").tabIndex = -1;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("filters").oninput = () => change({
  query: byId("query").value, within: byId("within").value, order: byId("order").value,
  score: Number(byId("score").value), pictured: byId("pictured").checked,
});
byId("clear").onclick = () => {
  change({ query: "", within: "", selection: null });
  byId("filters").focus();
};
byId("more").onclick = () => {
  const shown = byId("cards").children.length;
  showMore(MORE_CARDS);
  byId("cards").children[shown].querySelector("button")?.focus({ preventScroll: true });
};
byId("close").onclick = () => byId("enlarged").close();
byId("enlarged").onclick = ({ target }) => { if (target === byId("enlarged")) target.close(); };
byId("enlarged").onclose = () => byId("enlarged-card").replaceChildren();
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-show]");
  if (!link) return;
  event.preventDefault();
  follow(link);
});
// A link to a section makes an entry with no state, which keeps the filter as it is.
addEventListener("popstate", ({ state }) => {
  if (state?.edition !== filter.edition) history.replaceState(filter, "");
  else if (JSON.stringify(state) !== JSON.stringify(filter)) apply(state);
});

const stops = [32, 88, 144, 200, 255].map((level) => `rgb(${gallery.colours.slice(4 * level, 4 * level + 3)})`);
byId("ramp")?.style.setProperty("--ramp", `linear-gradient(to right, ${stops})`);
change(history.state?.edition === UNFILTERED.edition ? history.state : { ...UNFILTERED, pictured: !byId("pictured").parentElement.hidden });
