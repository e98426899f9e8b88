// Draws one entry of the gallery as a card. cards.py makes the entries.
const gallery = JSON.parse(byId("gallery-data").textContent);
const VERDICTS = ["supported", "unsupported", "contradicted", ""];

const picture = (source, id) => Object.assign(new Image(), { src: source, alt: "The image " + id });
const scoreOf = (entry, place) => (place ? entry.others[place - 1] : entry.score);
const verdict = (entry, concept) => (entry.unjudged?.includes(concept) ? "" : entry.truth.includes(concept) ? "right" : "wrong");
const missed = (entry) => entry.truth.filter((concept) => !entry.said.includes(concept));

// The picture, and a function that lays a label's or word's map over it, or takes the map away.
function stage(entry, enlarge) {
  const image = picture(entry.picture, entry.id), canvas = make("canvas", ""), readout = make("figcaption", "");
  const frame = make(enlarge ? "button" : "span", "frame", image, canvas);
  if (enlarge) Object.assign(frame, { type: "button", ariaLabel: "Enlarge " + entry.id, onclick: enlarge });
  image.onload = () => frame.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  canvas.hidden = readout.hidden = true;
  readout.ariaLive = "polite";

  function show(map, text) {
    const slice = map && entry.slices?.[map.at];
    canvas.hidden = readout.hidden = !map;
    image.src = slice?.picture ?? entry.picture;
    if (!map) return;
    const notes = [text];
    if (slice) notes.push(`key slice: image ${slice.number} of ${entry.views}`);
    if (slice?.stored) notes.push(`slice ${slice.stored} in its file, counting from 0`);
    if (map.gate != null) notes.push("gate " + map.gate.toFixed(2));
    readout.textContent = notes.join(" · ");
    paint(canvas, map, gallery.colours);
  }
  return [make("figure", "stage", frame, readout), show];
}

// A line for each target: what the model says, and then the truth that it does not say.
function statements(entry, token) {
  function chip(concept, kind) {
    const [label, name] = gallery.concepts[concept], confidence = entry.confidences?.[concept];
    const element = token(concept, name || label, "chip " + kind);
    element.title = [label, kind || "not judged"].join(", ");
    if (confidence != null) element.append(" ", make("small", "", percent(confidence)));
    return element;
  }
  return gallery.lacking.map((word, owner) => {
    const own = (concepts) => concepts.filter((concept) => gallery.owners[concept] === owner);
    const line = make("p", "chips", ...own(entry.said).map((concept) => chip(concept, verdict(entry, concept))));
    if (entry.remarks?.[owner]) line.append(make("span", "quiet", entry.remarks[owner]));
    const lacking = own(missed(entry)).map((concept) => chip(concept, "missed"));
    if (lacking.length) line.append(make("span", "lacking", make("small", "", word), ...lacking));
    return line;
  });
}

function caption(entry, token) {
  const said = make("p", "said");
  (entry.parts ?? [entry.caption || "(empty)"]).forEach((part, at, parts) => {
    const word = token(at, part, "word");
    // Tokens with nothing between them, such as a word and its comma, stay on one line.
    if (word.tagName !== "BUTTON") said.append(part);
    else if (parts[at - 1] === "" && said.lastElementChild) said.lastElementChild.append(word);
    else said.append(make("span", "", word));
  });
  const claims = VERDICTS.flatMap((kind) =>
    (entry.claims[kind] ?? []).map((label) => Object.assign(make("span", "chip " + kind, label), { title: kind })));
  if (entry.incoherent) claims.push(make("span", "chip contradicted", "contradicts itself"));
  const references = entry.references.map((text) => make("p", "quiet", make("b", "", "Reference: "), text));
  return [said, ...(claims.length ? [make("p", "chips", ...claims)] : []), ...references];
}

function neighbour(near) {
  const about = make("p", "", make("b", "", near.similarity.toFixed(2)), " ", near.answer, " ", make("small", "", near.id));
  return make("div", "neighbour", near.picture ? picture(near.picture, near.id) : make("span", "quiet", "no picture"), about);
}

// `score` is a place in `gallery.scores`. `chosen` is the label or word whose map is shown at first.
function card(entry, score, chosen, isEnlarged = false) {
  const value = scoreOf(entry, score), buttons = new Map();
  const badge = value === null ? "not scored" : gallery.scores[score].title + " " + (value && Math.abs(value) < 0.01 ? value.toPrecision(2) : value.toFixed(3));
  const enlarge = () => {
    byId("enlarged-card").replaceChildren(card(entry, score, chosen, true));
    byId("enlarged").showModal();
  };
  const [figure, show] = entry.picture ? stage(entry, !isEnlarged && enlarge) : [make("p", "no-picture quiet", "No room for the picture")];

  function choose(at) {
    chosen = at;
    for (const [place, button] of buttons) button.ariaPressed = place === at;
    show(entry.maps?.find((map) => map.at === at), buttons.get(at)?.firstChild.textContent);
  }
  // A label or word, which is a button if it has a map.
  function token(at, text, className) {
    if (!entry.maps?.some((map) => map.at === at)) return make("span", className, make("span", "", text));
    const button = make("button", className, make("span", "", text));
    buttons.set(at, Object.assign(button, { type: "button", ariaPressed: false, onclick: () => choose(chosen === at ? undefined : at) }));
    return button;
  }

  const text = make("div", "text", make("h3", "", make("span", "id", entry.id), make("span", "badge", badge)));
  text.append(...(entry.said ? statements(entry, token) : caption(entry, token)));
  if (entry.views) {
    const seen = entry.slices ? "Each label has its own key slice." : "The model sees their mean.";
    text.append(make("p", "quiet", `One of ${entry.views} images. ${seen}`));
  }
  text.append(...(entry.neighbours ?? []).map(neighbour));
  if (entry.slices && !isEnlarged && !buttons.has(chosen)) [chosen] = buttons.keys();
  if (buttons.has(chosen)) choose(chosen);
  return make("article", "card", figure, text);
}
