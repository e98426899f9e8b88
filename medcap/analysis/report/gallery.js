const gallery = JSON.parse(byId("gallery-data").textContent);
const FIRST_CARDS = 8, MORE_CARDS = 24;
const VERDICTS = ["supported", "unsupported", "contradicted", ""];
let matches = [];

function picture(source, id) {
  return Object.assign(new Image(), { src: source, alt: "The image " + id });
}

function verdict(entry, concept) {
  return entry.truth === null || entry.unjudged?.includes(concept) ? "" : entry.truth.includes(concept) ? "right" : "wrong";
}

function missed(entry) {
  return (entry.truth ?? []).filter((concept) => !entry.said.includes(concept));
}

function card(entry) {
  const canvas = make("canvas", ""), readout = make("figcaption", "");
  const score = entry.score === null ? "not scored" : gallery.score + " " + entry.score.toFixed(2);
  const article = make("article", "card", make("h3", "", make("span", "id", entry.id), make("span", "badge", score)));
  canvas.hidden = readout.hidden = true;
  readout.setAttribute("aria-live", "polite");
  const image = entry.picture && picture(entry.picture, entry.id);
  if (image) {
    const frame = make("span", "frame", image, canvas);
    image.onload = ({ target }) => frame.style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
    article.append(make("figure", "stage", frame, readout));
  }

  // A predicted concept or word, which is a button if it has a map.
  function token(at, text, className) {
    const map = entry.maps?.find((heatMap) => heatMap.at === at);
    const element = make(map ? "button" : "span", className, text);
    if (!map) return element;
    element.setAttribute("aria-pressed", false);
    element.onclick = () => {
      const chosen = element.getAttribute("aria-pressed") === "false";
      for (const other of article.querySelectorAll("button")) other.setAttribute("aria-pressed", chosen && other === element);
      canvas.hidden = readout.hidden = !chosen;
      const figures = Object.entries({ gate: map.gate, confidence: entry.confidences?.[at] }).filter(([, value]) => value != null);
      const slice = entry.slices?.[at], place = slice?.number ? [`key slice: image ${slice.number} of ${entry.views}`] : [];
      if (slice?.stored) place.push(`slice ${slice.stored} in its file, counting from 0`);
      readout.textContent = [...place, ...figures.map(([name, value]) => name + " " + value.toFixed(2))].join(" · ") || text;
      image.src = (chosen && slice?.picture) || entry.picture;
      paint(canvas, map, gallery.colours);
    };
    return element;
  }

  if (entry.said) {
    const chip = (concept, at, kind) => {
      const [label, name] = gallery.concepts[concept], confidence = entry.confidences?.[at];
      const title = [label, kind, confidence == null ? "" : "confidence " + confidence.toFixed(2)].filter(Boolean).join(", ");
      return Object.assign(token(at, name || label, "chip " + kind), { title });
    };
    const chips = [
      ...entry.said.map((concept, at) => chip(concept, at, verdict(entry, concept))),
      ...missed(entry).map((concept) => chip(concept, -1, "missed")),
    ];
    article.append(make("p", "chips", ...(entry.said.length ? [] : [make("span", "quiet", "Nothing predicted")]), ...chips));
    article.append(...(entry.remarks ?? []).map((text) => make("p", "quiet", text)));
  } else {
    const said = make("p", "said");
    (entry.parts ?? [entry.caption || "(empty)"]).forEach((part, at, parts) => {
      const word = token(at, part, "word");
      // Tokens with nothing between them, such as a word and its comma, stay on one line.
      if (word.tagName !== "BUTTON") said.append(part);
      else if (parts[at - 1] === "" && said.lastElementChild) said.lastElementChild.append(word);
      else said.append(make("span", "", word));
    });
    article.append(said);
    const claims = VERDICTS.flatMap((kind) =>
      (entry.claims[kind] ?? []).map((label) => Object.assign(make("span", "chip " + kind, label), { title: kind })));
    if (entry.incoherent) claims.push(make("span", "chip contradicted", "contradicts itself"));
    if (claims.length) article.append(make("p", "chips", ...claims));
    article.append(...entry.references.map((text) => make("p", "quiet", make("b", "", "Reference: "), text)));
  }
  if (entry.views) {
    const seen = entry.slices ? "Each label has its own key slice." : "The model sees their mean.";
    article.append(make("p", "quiet", `One of ${entry.views} images. ${seen}`));
  }
  if (entry.slices) article.querySelector("button")?.click();
  for (const near of entry.neighbours ?? []) {
    const about = make("p", "", make("b", "", near.id), " · " + near.similarity.toFixed(2), make("br", ""), near.answer);
    about.title = near.answer;
    article.append(make("div", "neighbour", near.picture ? picture(near.picture, near.id) : make("span", "quiet", "no picture"), about));
  }
  return article;
}

function searchable(entry, within) {
  if (within && VERDICTS.includes(within)) return entry.claims[within] ?? [];
  if (!entry.said) return within ? [entry[within]].flat() : [entry.id, entry.caption, ...entry.references];
  const concepts = within === "missed" ? missed(entry)
    : within ? entry.said.filter((concept) => verdict(entry, concept) === within)
    : [...entry.said, ...missed(entry)];
  return [...(within ? [] : [entry.id]), ...concepts.flatMap((concept) => gallery.concepts[concept])];
}

function showMore(count) {
  const shown = byId("cards").children.length;
  byId("cards").append(...matches.slice(shown, shown + count).map(card));
  byId("more").hidden = shown + count >= matches.length;
}

function filter() {
  const words = byId("query").value.toLowerCase().split(/\s+/), within = byId("within").value;
  const found = gallery.entries.filter((entry) => {
    const text = searchable(entry, within).join("\n").toLowerCase();
    return (text || !within) && words.every((word) => text.includes(word));
  });
  matches = found.filter((entry) => entry.picture || !byId("pictured").checked);
  if (byId("order").value === "worst") matches.sort((a, b) => (a.score === null) - (b.score === null) || (a.score - b.score) * (gallery.lower_is_better ? -1 : 1));
  const [shown, all, bare] = [matches.length, gallery.entries.length, found.length - matches.length].map((count) => count.toLocaleString("en"));
  byId("found").value = `${shown} of ${all}` + (bare === "0" ? "" : `, and ${bare} with no picture`);
  byId("cards").replaceChildren();
  showMore(FIRST_CARDS);
}

function search(text) {
  byId("query").value = text;
  filter();
}

for (const id of ["query", "within", "order", "pictured"]) byId(id).addEventListener("input", filter);
for (const link of document.querySelectorAll("[data-find]")) link.onclick = () => search(link.dataset.find);
byId("more").onclick = () => showMore(MORE_CARDS);
const stops = [32, 88, 144, 200, 255].map((level) => `rgb(${gallery.colours.slice(4 * level, 4 * level + 3)})`);
byId("ramp")?.style.setProperty("--ramp", `linear-gradient(to right, ${stops})`);
byId("pictured").checked = !byId("pictured").parentElement.hidden;
filter();
