// The card of one result: whether to trust it, one picture, and each model's answer beside that.
const CONCEPTS_SHOWN = 6, SIMILAR_SHOWN = 4, RUNNERS_UP_SHOWN = 3;
const PLURALS = { folder: "whole folders", series: "whole series", study: "whole studies" };
const WORD = /([\p{L}\p{N}]+)/u;

const nameOf = (concept) => concept.name || concept.label;
const quotedRun = (answer) => `“${answer.run}”`;
const flagsOf = (result) => [...new Set(result.answers.flatMap((answer) => answer.flags))];
const notesOf = (result) => [...new Set([result.note, ...result.answers.flatMap((answer) => answer.notes)])].filter(Boolean);
const runOf = (answer, runs) => runs.find((run) => run.name === answer.run);

function card(title, ...content) {
  return make("section", "result", make("h2", "", title), ...content);
}

function resultCard(result, info) {
  const element = card(result.title);
  if (result.error) element.append(make("p", "error", result.error));
  if (result.answers.length) element.append(trustLine(result, info.runs));
  element.append(...notesOf(result).map((note) => make("p", "note", note)));
  if (!result.answers.length) return element;
  const viewer = pictureViewer(result, info), panels = result.answers.map((answer) => panel(answer, result, runOf(answer, info.runs), viewer));
  element.append(make("div", "reading", viewer.element, make("div", "panels", ...panels)));
  const keyed = result.answers.findIndex((answer) => answer.explanation.key_slices.length);
  panels[keyed]?.querySelector("button")?.click(); // A scan opens on the key slice of its surest label.
  return element;
}

function trustLine(result, runs) {
  const { answers } = result, flagged = answers.filter((answer) => answer.flags.length);
  if (flagged.length) {
    const whose = flagged.length < answers.length ? flagged.map(quotedRun).join(" or ") + " here" : answers.length > 1 ? "these answers" : "this answer";
    return make("p", "trust flagged", make("b", "", `Do not trust ${whose}. `), `Flagged: ${flagsOf(result).join("; ")}.`);
  }
  const unable = answers.filter((answer) => !runOf(answer, runs).flags_unfamiliar).map(quotedRun);
  const reason = unable.length ? `But the model${unable.length > 1 ? "s" : ""} ${unable.join(" and ")} cannot tell whether this is like the training images.`
    : "Nothing marks this as unlike the training images. An answer can still be wrong.";
  return make("p", "trust", make("b", "", "No flag. "), reason);
}

// The card's one picture. It shows the chosen label's key slice and map, as that label's model saw them.
function pictureViewer(result, info) {
  const image = Object.assign(new Image(), { alt: result.title }), canvas = make("canvas", ""), readout = make("figcaption", "quiet");
  const first = result.answers.find((answer) => runOf(answer, info.runs).sees_image) ?? result.answers[0];
  const hasMaps = result.answers.some((answer) => answer.explanation.maps.length);
  let pressed = null;
  canvas.setAttribute("role", "img");
  readout.setAttribute("aria-live", "polite");

  function describe({ answer, text, map, slice }) {
    const model = result.answers.length > 1 ? quotedRun(answer) : "the model";
    if (slice) {
      const stored = [slice.source, slice.slice && `slice ${slice.slice} of its file, counting from 0`].filter(Boolean).join(", ");
      const where = `The key slice for “${text}”: image ${slice.place + 1} of ${answer.images}${stored && ` (${stored})`}.`;
      return where + (map ? ` Yellow is where ${model} looked most.` : "");
    }
    if (map) return `Where ${model} looked for “${text}”. Yellow is the most.` + (answer.images > 1 ? ` The map is the mean of ${answer.images} images.` : "");
    if (!runOf(answer, info.runs).sees_image) return "This model does not look at the image.";
    const seen = answer.images > 1 ? `One of the ${answer.images} images that ${model} saw.` : `As ${model} saw it.`;
    return seen + (hasMaps ? " Choose an underlined answer to see its map." : "");
  }

  function show(chosen) {
    image.src = chosen.slice?.picture ?? chosen.answer.explanation.picture;
    canvas.hidden = !chosen.map;
    if (chosen.map) paint(canvas, chosen.map, info.heat_colours);
    readout.textContent = describe(chosen);
    canvas.setAttribute("aria-label", readout.textContent);
  }

  // One button of a card is pressed at a time. `listCases` is told of the choice, and of its end.
  function toggle(button, chosen, listCases) {
    pressed?.button.setAttribute("aria-pressed", false);
    pressed?.listCases(null);
    pressed = pressed?.button === button ? null : { button, listCases };
    pressed?.button.setAttribute("aria-pressed", true);
    pressed?.listCases(chosen);
    show(pressed ? chosen : { answer: first });
  }

  show({ answer: first });
  return { element: make("figure", "", make("span", "frame", image, canvas), readout), toggle };
}

function panel(answer, result, run, viewer) {
  const { maps, key_slices, similar } = answer.explanation, cases = make("div", "");
  const details = make("details", "similar", make("summary", "", "Similar training cases"), cases);

  function listCases(chosen) {
    cases.replaceChildren(...similarCases(similar, chosen));
    details.open ||= Boolean(chosen && !chosen.map && !chosen.slice); // Otherwise the choice would show nothing.
  }

  // A concept, value or word. It is a button if choosing it shows anything.
  function token(at, text, className, ...content) {
    const map = maps.find((heatMap) => heatMap.at === at), slice = key_slices.find((key) => key.at === at);
    if (!(map || slice || (similar.length && !className.includes("column")))) return make("span", className, ...content);
    const button = make("button", className + (map || slice ? " mapped" : ""), ...content);
    button.setAttribute("aria-pressed", false);
    button.onclick = () => viewer.toggle(button, { answer, at, text, map, slice }, listCases);
    return button;
  }

  const element = make("article", answer.flags.length ? "panel flagged" : "panel", runTitle(run));
  if (answer.flags.length) element.firstChild.append(make("span", "badge alarm", "flagged"));
  if (run.unit !== "file" && run.unit !== result.per) {
    element.append(make("p", "note", `This model was trained on ${PLURALS[run.unit]}, and this is one ${result.per}.`));
  } else if (run.unit === "file" && result.per !== "file" && answer.images > 1) {
    element.append(make("p", "note", `This model was trained on single files, and answers here for ${answer.images} images together.`));
  }
  element.append(...conceptRows(answer, token), ...columnRows(answer, token), ...captionWords(answer, token), ...scoreTable(run, modelLink(run)));
  if (similar.length) element.append(details);
  listCases(null);
  return element;
}

function answerRow(token, at, text, share, kind) {
  const bar = make("span", "");
  bar.style.width = `${100 * share}%`;
  const rating = share == null ? [] : [make("span", "meter", bar), make("span", "share", percent(share))];
  return token(at, text, "row " + kind, make("span", "name", text), ...rating);
}

function conceptRows({ concepts, runners_up }, token) {
  if (!concepts) return [];
  const rows = concepts.toSorted((a, b) => (b.confidence ?? 0) - (a.confidence ?? 0))
    .map((concept) => Object.assign(answerRow(token, concept.label, nameOf(concept), concept.confidence, "concept"), { title: concept.label }));
  const further = rows.length > CONCEPTS_SHOWN + 1 ? rows.splice(CONCEPTS_SHOWN) : [];
  const others = runners_up.slice(0, RUNNERS_UP_SHOWN).map((concept) => `${nameOf(concept)} ${percent(concept.confidence)}`);
  const passedOver = others.length ? [make("p", "quiet", "Not predicted: " + others.join("; "))] : [];
  if (further.length) return [...rows, make("details", "further", make("summary", "", `${further.length} more concepts`), ...further, ...passedOver)];
  return [...(rows.length ? rows : [make("p", "", "No concept is predicted.")]), ...passedOver];
}

function columnRows({ values, choices }, token) {
  return Object.entries(values).map(([column, value]) => {
    const text = `${column}: ${value ?? "unsure"}`;
    return answerRow(token, text, text, choices.find((choice) => choice.column === column)?.confidences[value], "column");
  });
}

function captionWords({ caption, explanation }, token) {
  if (caption === null) return [];
  if (!caption) return [make("p", "", "The caption is empty.")];
  const parts = explanation.caption_parts.length ? explanation.caption_parts : caption.split(WORD); // The odd parts are the words.
  return [make("p", "caption", ...parts.map((part, at) => (at % 2 ? token(at, part, "word", part) : part)))];
}

function hasToken(near, { at, text }) {
  if (near.concepts) return near.concepts.some((concept) => concept.label.toUpperCase() === String(at).toUpperCase());
  return near.caption.toLowerCase().split(WORD).includes(text.toLowerCase());
}

function similarCases(similar, chosen) {
  const matching = chosen ? similar.filter((near) => hasToken(near, chosen)) : similar;
  const items = matching.slice(0, SIMILAR_SHOWN).map((near) => {
    const text = near.caption ?? near.concepts.map(nameOf).join("; ");
    return make("li", "", make("span", "badge", near.similarity.toFixed(2)), make("span", "", text || "(no label)"));
  });
  const lead = chosen ? `“${chosen.text}” is in ${matching.length} of the ${similar.length} nearest.`
    : "The nearest, each with its similarity, where 1 is the most. Choose an answer to see those that have it.";
  return [make("p", "quiet", lead), make("ol", "", ...items)];
}
