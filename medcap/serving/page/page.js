// Taking uploads, sending them one at a time, and the bar above their cards.
const MOST_ZIP_BYTES = 4e9;
let jobs = []; // In the page's order. Each has an upload and a place, and once it is done its results and their `info`.
let cleared = [], sending = null, shownInfo = null, hasUnsaved = false;

const waitingJobs = () => jobs.filter((job) => !job.results);
const isOfRuns = (digests, runs) => runs.length === Object.keys(digests).length && runs.every((run) => digests[run.name] === run.digest);
const isCurrent = ({ runs }) => isOfRuns(Object.fromEntries(runs.map((run) => [run.name, run.digest])), server.info.runs);
const failure = (job, error) => ({ file: job.name, id: job.name, error, answers: [] });

// The served runs, and any earlier ones that still have a card.
function runsOnPage() {
  const runs = [server.info, ...jobs.map((job) => job.info)].flatMap((info) => info?.runs ?? []);
  return [...new Map(runs.map((run) => [identityOf(run), run])).values()];
}

function add(uploads) {
  if (!server.info || !uploads.length) return;
  const added = uploads.map((upload) => ({ ...upload, per: byId("per").value, place: make("div", "") }));
  for (const job of added) showWaiting(job, "Waiting…");
  setJobs([...added, ...jobs]);
  scrollTo(0, 0);
}

function setJobs(list) {
  jobs = list;
  byId("results").replaceChildren(...jobs.map((job) => job.place));
  showModels();
  next();
}

function showWaiting(job, text) {
  job.place.replaceChildren(card(job.name, make("p", "quiet working", text)));
}

// The page names each result itself: the server knows neither a folder's name nor the page's other files.
function named(result, job, taken) {
  const inside = result.source && (job.members ? result.source : `${job.name}: ${result.source}`);
  const id = inside || (job.members ? job.name : result.id);
  let mark = "";
  for (let uses = 2; taken.has(id + mark); uses++) mark = ` #${uses}`;
  taken.add(id + mark);
  const changed = job.file && `, last changed on ${new Date(job.file.lastModified).toLocaleString()}`;
  const namesake = mark && "An earlier answer has this id." + (job.file ? ` This one has ${counted(job.file.size, "byte")}${changed}.` : "");
  return { ...result, id: id + mark, title: (inside || job.name) + mark, file: job.name, note: [namesake, result.note].filter(Boolean).join(" ") };
}

function finish(job, results) {
  const taken = new Set([...jobs, ...cleared].flatMap((other) => other.results ?? []).map((result) => result.id));
  Object.assign(job, { results: results.map((result) => named(result, job, taken)), info: server.info });
  job.place.replaceChildren(...job.results.map((result) => resultCard(result, job.info)));
  [sending, hasUnsaved] = [null, true];
  next();
}

function next() {
  const [job] = waitingJobs();
  if (job && !sending && server.isReady) send(job);
  showStatus();
}

function stopSending() {
  sending?.abort();
  sending = null;
  for (const job of waitingJobs()) showWaiting(job, "Waiting…");
}

// The form to send, or else a sentence on why there is none.
async function formOf(job) {
  const { max_upload_mb, max_zip_entries } = server.info.limits, form = new FormData();
  const size = job.file?.size ?? job.members?.reduce((sum, { file }) => sum + file.size, 0);
  if (size > max_upload_mb * 1e6) return `This is over the limit of ${max_upload_mb} MB. Send less at a time, or use the predict command.`;
  if (job.members?.length > max_zip_entries || (job.members && size > MOST_ZIP_BYTES)) return "This folder holds too much. Send its parts, or use the predict command.";
  try {
    form.append("files", job.file ?? (await zipOf(job.members)), job.file ? job.name : "folder.zip");
  } catch {
    return "The browser cannot read all of this folder. Check its files' permissions, and drop it again.";
  }
  return form;
}

async function send(job) {
  const request = (sending = new XMLHttpRequest()), form = await formOf(job);
  if (sending !== request) return;
  if (typeof form === "string") return finish(job, [failure(job, form)]);
  request.open("POST", "predict?explain=true" + (job.per && "&per=" + job.per));
  request.responseType = "json";
  for (const header of Object.entries(authorisation())) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => showWaiting(job, loaded < total ? `Sending, ${percent(loaded / total)}…` : "Predicting…");
  request.onload = request.onerror = () => receive(job, request);
  request.send(form);
}

function receive(job, request) {
  const { status, response } = request;
  if (status === 503) {
    showWaiting(job, "The server is busy. Trying again…");
    setTimeout(() => sending === request && send(job), 1000 * (Number(request.getResponseHeader("Retry-After")) || 2));
  } else if (status === 200 && response && isOfRuns(response.digests, server.info.runs)) {
    finish(job, response.results);
  } else if (status === 401 || (status === 200 && response)) { // The server was started again.
    sendAfterCheck();
  } else if (response?.detail) {
    finish(job, [failure(job, response.detail)]);
  } else if (job.wasCutOff) { // A file that brings the server down is not sent for ever.
    finish(job, [failure(job, "This got no answer, twice. Check that the server is running and the file is still there, and drop it again.")]);
  } else {
    job.wasCutOff = true;
    sendAfterCheck();
  }
}

function sendAfterCheck() {
  server.isReady = false;
  stopSending();
  checkServer();
}

function showModels() {
  const served = server.info.runs.map(identityOf);
  byId("models").replaceChildren(...runsOnPage().map((run) => modelEntry(run, served.includes(identityOf(run)))));
  for (const job of jobs) job.place.classList.toggle("earlier", Boolean(job.info) && !isCurrent(job.info));
}

function showStatus() {
  const results = jobs.flatMap((job) => job.results ?? []), waiting = waitingJobs().length, done = jobs.length - waiting;
  const failed = results.filter((result) => result.error).length, flagged = results.filter((result) => flagsOf(result).length).length;
  const tally = [counted(results.filter((result) => result.answers.length).length, "answer"), flagged && `${flagged} flagged`, failed && counted(failed, "error")];
  const summary = tally.filter(Boolean).join(", ");
  setText(byId("status"), !server.isReady ? "Not connected." + (waiting ? ` ${counted(waiting, "upload")} waiting.` : "")
    : waiting ? `Working on upload ${done + 1} of ${jobs.length}…` + (done ? ` So far: ${summary}.` : "")
    : jobs.length ? `Done: ${summary}.` : "Ready: " + server.info.runs.map((run) => run.name).join(", "));
  byId("status").classList.toggle("troubled", flagged + failed > 0);
  Object.assign(byId("progress"), { hidden: !waiting, max: jobs.length || 1, value: done });
  if (!done) byId("progress").removeAttribute("value");
  setText(byId("save"), waiting && done ? `Save ${done} of ${jobs.length} as CSV` : "Save as CSV");
  byId("save").disabled = !done;
  byId("clear").disabled = !jobs.length;
  byId("undo").hidden = !cleared.length;
}

addEventListener("checked", () => {
  if (!server.info) return;
  if (!shownInfo || !isCurrent(shownInfo)) {
    byId("bar").hidden = byId("tool").hidden = false;
    byId("changed").hidden = !shownInfo;
    if (shownInfo) byId("changed").textContent = `The models have changed. New answers come from ${server.info.runs.map((run) => run.name).join(", ")}.`;
    else byId("choose").focus();
    shownInfo = server.info;
    showModels();
  }
  setText(byId("largest"), server.info.limits.max_upload_mb.toLocaleString("en"));
  setText(byId("version"), server.info.version);
  next();
});
byId("retry").onclick = () => (server.info ? sendAfterCheck() : checkServer());
byId("save").onclick = () => {
  const rows = jobs.flatMap((job) => (job.results ?? [failure(job, "Not answered yet.")]).map((result) => [result, job.info?.runs]));
  const href = URL.createObjectURL(new Blob([csvOf(rows, runsOnPage())], { type: "text/csv" }));
  Object.assign(make("a", ""), { href, download: waitingJobs().length ? "predictions-incomplete.csv" : "predictions.csv" }).click();
  URL.revokeObjectURL(href);
  hasUnsaved = false;
};
byId("clear").onclick = () => {
  stopSending();
  cleared = jobs;
  setJobs([]);
  byId("undo").focus();
};
byId("undo").onclick = () => {
  const restored = [...jobs, ...cleared];
  cleared = [];
  setJobs(restored);
  byId("clear").focus();
};
byId("choose").onclick = () => byId("files").click();
byId("choose-folder").onclick = () => byId("folder").click();
byId("files").onchange = byId("folder").onchange = ({ target }) => {
  add(target.webkitdirectory ? chosenFolder(target.files) : [...target.files].map(fileUpload));
  target.value = "";
};
// A file may be dropped anywhere. Otherwise the browser would leave the page to show it.
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") droppedUploads(event.dataTransfer).then(add);
  });
}
addEventListener("beforeunload", (event) => hasUnsaved && jobs.length && event.preventDefault());
// Paper has no way to open a folded list of concepts.
addEventListener("beforeprint", () => document.querySelectorAll("details.further").forEach((details) => (details.open = true)));
checkServer();
