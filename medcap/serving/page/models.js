// What the page says of each model: in one line beside an answer, and in full below the results.
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const figure = (value) => (value === 0 || (Math.abs(value) >= 0.01 && Math.abs(value) < 1e6) ? value.toFixed(3) : value.toPrecision(3));
const identityOf = (run) => `${run.name}-${run.digest}`;
const isNoBetter = ({ value, blind, lower_is_better }) => blind !== null && (lower_is_better ? value >= blind : value <= blind);
const isAhead = (score, clear) => score.blind !== null && !isNoBetter(score) && score.is_gap_clear === clear;

function runTitle(run) {
  return make("h3", "", run.name, ...(run.synthetic ? [make("span", "badge warn", "trained on synthetic images")] : []));
}

// Each score beside its image-blind score, under `heading`. `detail` gives further text for a score's name.
function scoreTable(run, heading, detail = () => []) {
  if (!run.scores.length) return [make("p", "scores", "No score is recorded. ", heading)];
  const rows = run.scores.map((score) => make("tr", "",
    make("td", "", score.title + (score.lower_is_better ? " (lower is better)" : ""), ...detail(score)),
    make("td", isNoBetter(score) ? "n weak" : "n", figure(score.value)), make("td", "n", score.blind === null ? "-" : figure(score.blind))));
  const head = make("thead", "", make("tr", "", make("th", "", heading), make("th", "n", "Score"), make("th", "n", "Image-blind")));
  const warning = (className, words, scores) => (scores.length ? [make("p", className, `${words} (${scores.map((score) => score.title).join("; ")}).`)] : []);
  return [
    make("table", "scores", head, make("tbody", "", ...rows)),
    ...warning("weak", "No better than ignoring the image", run.scores.filter(isNoBetter)),
    ...warning("note", "Not clearly better than ignoring the image", run.scores.filter((score) => isAhead(score, false))),
    ...warning("note", "Whether its lead is more than chance is not recorded", run.scores.filter((score) => isAhead(score, null))),
  ];
}

function modelLink(run) {
  const link = make("a", "", "About");
  link.setAttribute("aria-label", "About " + run.name);
  return Object.assign(link, { href: "#model-" + encodeURIComponent(identityOf(run)), title: `${run.purpose} ${run.training}` });
}

function modelEntry(run, isServed) {
  const detail = ({ measured_on, interval }) =>
    [make("small", "quiet", `on ${measured_on}` + (interval ? `; 95% interval ${interval.map(figure).join(" to ")}` : ""))];
  const limit = !run.sees_image ? ["It does not look at the image."] : run.flags_unfamiliar ? [] : ["It cannot flag an image that is unlike its training images."];
  const title = runTitle(run);
  if (!isServed) title.append(make("span", "badge", `no longer served (${run.digest})`));
  const entry = make("div", "model", title, make("p", "", `${run.purpose} ${run.training}`), ...scoreTable(run, "", detail),
    make("p", "quiet", [...run.caveats, ...limit].join(" ")));
  return Object.assign(entry, { id: "model-" + identityOf(run), tabIndex: -1 });
}
