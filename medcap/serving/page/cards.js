// The card of one result, with a panel for each run.
const SIMILAR_SHOWN = 4, RUNNERS_UP_SHOWN = 3;
const PLURALS = { file: "single images", folder: "whole folders", series: "whole series", study: "whole studies" };
const WORD = /([\p{L}\p{N}]+)/u;

const percent = (share) => (share == null ? "" : Math.round(100 * share) + "%");
const nameOf = (concept) => concept.name || concept.label;

function card(title, ...content) {
  return make("section", "result", make("h2", "", title), ...content);
}

function resultCard(result, info) {
  const title = result.id.startsWith(result.file + ": ") ? result.id : result.file;
  const element = card(title);
  if (result.error) element.append(make("p", "error", result.error));
  if (result.note) element.append(make("p", "flag", result.note));
  if (result.answers.length) element.append(make("div", "panels", ...result.answers.map((answer) => panel(answer, result, info))));
  return element;
}

function meter(share) {
  const bar = make("span", "");
  bar.style.width = percent(share);
  return make("span", share == null ? "" : "meter", bar);
}

function panel(answer, result, info) {
  const run = info.runs.find((served) => served.name === answer.run), { picture, maps, key_slices, similar, caption_parts } = answer.explanation;
  const image = Object.assign(new Image(), { src: picture, alt: `${result.id}, as ${run.name} saw it` });
  const canvas = make("canvas", ""), readout = make("figcaption", "quiet"), cases = make("div", "similar");
  const findings = make("div", "findings");
  const plain = !run.sees_image ? "This model does not look at the image."
    : answer.images > 1 ? `One of the ${answer.images} images that the model saw.` : "As the model saw it.";
  canvas.setAttribute("role", "img");
  readout.setAttribute("aria-live", "polite");
  cases.setAttribute("aria-live", "polite");

  function show(chosen) {
    canvas.hidden = !chosen?.map;
    const slice = chosen?.slice, stored = slice?.slice ? `, slice ${slice.slice} in its file, counting from 0` : "";
    const where = slice && `The key slice for “${chosen.text}”: image ${slice.place + 1} of ${answer.images}${stored}.`;
    image.src = slice?.picture ?? picture;
    readout.textContent = !chosen?.map ? where ?? plain
      : slice ? where + " Yellow is where it looked most." : `Where it looked for “${chosen.text}”. Yellow is the most.`;
    canvas.setAttribute("aria-label", readout.textContent);
    if (chosen?.map) paint(canvas, chosen.map, info.heat_colours);
    cases.replaceChildren(...similarCases(similar, chosen));
  }

  // A concept, choice or word. It is a button if choosing it shows anything.
  function token(at, text, className, ...content) {
    const map = maps.find((heatMap) => heatMap.at === at), slice = key_slices.find((key) => key.at === at);
    const isButton = Boolean(map || slice || similar.length);
    const element = make(isButton ? "button" : "span", className, ...content);
    if (!isButton) return element;
    element.setAttribute("aria-pressed", false);
    element.onclick = () => {
      const isChosen = element.getAttribute("aria-pressed") === "false";
      for (const other of findings.querySelectorAll("button")) other.setAttribute("aria-pressed", isChosen && other === element);
      show(isChosen ? { at, text, map, slice } : null);
    };
    return element;
  }

  const row = (at, text, share, kind) =>
    token(at, text, "row " + kind, make("span", "name", text), meter(share), make("span", "share", percent(share)));

  findings.append(...answer.flags.map((flag) => make("p", "flag", make("b", "", "Flag: "), flag)));
  if (run.unit !== "file" && run.unit !== result.per) {
    findings.append(make("p", "quiet", `This model was trained on ${PLURALS[run.unit]}, and this is one ${result.per}.`));
  }
  if (answer.concepts) {
    const rows = answer.concepts.map((concept) => Object.assign(row(concept.label, nameOf(concept), concept.confidence, "concept"), { title: concept.label }));
    findings.append(make("h4", "", rows.length > 8 ? `${rows.length} concepts` : "Concepts"), rows.length ? make("div", "rows", ...rows) : make("p", "quiet", "None predicted."));
    const others = answer.runners_up.slice(0, RUNNERS_UP_SHOWN).map((concept) => `${nameOf(concept)} ${percent(concept.confidence)}`);
    if (others.length) findings.append(make("p", "quiet others", "Not predicted: " + others.join("; ")));
  }
  if (Object.keys(answer.values).length) findings.append(make("h4", "", "Columns"));
  for (const [column, value] of Object.entries(answer.values)) {
    const text = `${column}: ${value ?? "unsure"}`, confidence = answer.choices.find((choice) => choice.column === column)?.confidences[value];
    findings.append(value === null ? make("span", "row choice", text) : row(text, text, confidence, "choice"));
  }
  if (answer.caption !== null) {
    // Either way, the odd parts are the words.
    const parts = caption_parts.length ? caption_parts : answer.caption.split(WORD);
    const words = parts.map((part, at) => (at % 2 ? token(at, part, "word", part) : part));
    findings.append(make("h4", "", "Caption"), answer.caption ? make("p", "caption", ...words) : make("p", "quiet", "It says nothing."));
  }
  if (findings.querySelector("button")) {
    const what = answer.caption === null ? "a row" : "a word";
    findings.append(make("p", "quiet hint", `Choose ${what} to see ${key_slices.length ? "its key slice" : maps.length ? "its map" : "the cases that have it"}.`));
  }
  findings.append(cases);
  show(null);
  if (key_slices.length) findings.querySelector("button")?.click();
  const heading = make("h3", "", run.name, ...(run.synthetic ? [make("span", "badge warn", "trained on synthetic images")] : []));
  return make("article", "panel", heading, make("figure", "", make("span", "frame", image, canvas), readout), findings);
}

function hasToken(near, { at, text }) {
  if (near.concepts) return near.concepts.some((concept) => concept.label.toUpperCase() === String(at).toUpperCase());
  return near.caption.toLowerCase().split(WORD).includes(text.toLowerCase());
}

function similarCases(similar, chosen) {
  if (!similar.length) return [];
  const matching = chosen ? similar.filter((near) => hasToken(near, chosen)) : similar;
  const items = matching.slice(0, SIMILAR_SHOWN).map((near) => {
    const text = near.caption ?? near.concepts.map(nameOf).join("; ");
    const similarity = Object.assign(make("span", "badge", near.similarity.toFixed(2)), { title: "Similarity, from −1 to 1" });
    return make("li", "", similarity, make("span", "", text || "(no label)"));
  });
  const count = chosen ? [make("p", "quiet", `“${chosen.text}” is in ${matching.length} of the ${similar.length} nearest.`)] : [];
  return [make("h4", "", "Similar training cases"), ...count, make("ol", "", ...items)];
}
