// Taking files, sending them one at a time, and saving the table.
const UNREACHABLE = "The server does not answer. Check that it is running, and that the file is not a folder: zip a folder first.";
let info, token = new URLSearchParams(location.search).get("token") ?? "", csvHeader = "", sending = null;
let jobs = []; // Each has a file, its options, its place on the page, and its results once it is done.

const authorisation = () => (token ? { Authorization: "Bearer " + token } : {});
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function complain(text) {
  byId("trouble").textContent = text;
  byId("trouble").hidden = !text;
}

async function connect() {
  const response = await fetch("info", { headers: authorisation() }).catch(() => null);
  const isLocked = response?.status === 401 || (!response && /[^!-~]/.test(token));
  byId("sign-in").hidden = !isLocked;
  if (isLocked) {
    complain(token ? "That token is wrong. Try again." : "");
    return byId("token").focus();
  }
  if (!response?.ok) return complain("The server does not answer. Check that it is running, then reload this page.");
  info = await response.json();
  complain("");
  byId("largest").textContent = info.limits.max_upload_mb.toLocaleString("en");
  byId("version").textContent = info.version;
  byId("tool").hidden = false;
  if (token) byId("choose").focus();
  report();
}

function add(files) {
  if (!info || !files.length) return;
  const added = [...files].map((file) => ({ file, per: byId("per").value, place: make("div", "") }));
  for (const job of added) note(job, "Waiting…");
  byId("results").prepend(...added.map((job) => job.place));
  jobs.push(...added);
  next();
}

function note(job, text) {
  job.place.replaceChildren(card(job.file.name, make("p", "quiet working", text)));
}

function finish(job, results) {
  job.results = results;
  job.place.replaceChildren(...results.map((result) => resultCard(result, info)));
  sending = null;
  next();
}

function fail(job, error) {
  finish(job, [{ file: job.file.name, id: job.file.name, error, answers: [] }]);
}

function next() {
  const job = jobs.find((queued) => !queued.results);
  if (job && !sending) send(job);
  report();
}

function send(job) {
  const request = (sending = new XMLHttpRequest()), form = new FormData(), most = info.limits.max_upload_mb;
  if (job.file.size > most * 1e6) return queueMicrotask(() => fail(job, `This file is over the limit of ${most} MB. Send a smaller one.`));
  form.append("files", job.file);
  request.open("POST", "predict?explain=true" + (job.per && "&per=" + job.per));
  request.responseType = "json";
  for (const header of Object.entries(authorisation())) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => note(job, loaded < total ? `Sending, ${percent(loaded / total)}…` : "Predicting…");
  request.onerror = () => fail(job, UNREACHABLE);
  request.onload = () => {
    if (request.status === 503) {
      note(job, "The server is busy. Trying again…");
      setTimeout(() => sending === request && send(job), 1000 * (Number(request.getResponseHeader("Retry-After")) || 2));
    } else if (request.status === 200 && request.response) {
      csvHeader = request.response.csv_header;
      finish(job, request.response.results);
    } else {
      fail(job, request.response?.detail ?? `The server failed, with status ${request.status}. Try again.`);
    }
  };
  request.send(form);
}

function report() {
  const done = jobs.filter((job) => job.results), results = done.flatMap((job) => job.results);
  const failed = results.filter((result) => result.error).length, isWorking = done.length < jobs.length;
  const unsaved = results.filter((result) => !result.csv_row).length;
  byId("status").textContent = isWorking ? `Working on file ${done.length + 1} of ${jobs.length}…`
    : !jobs.length ? "Ready: " + info.runs.map((run) => `${run.name} (${run.task})`).join(", ")
    : `Done: ${counted(results.length - failed, "answer")}` + (failed ? `, ${counted(failed, "error")}.` : ".")
      + (unsaved ? ` The CSV leaves out ${counted(unsaved, "file")} that the server did not take.` : "");
  Object.assign(byId("progress"), { hidden: !isWorking, max: jobs.length || 1, value: done.length });
  if (!done.length) byId("progress").removeAttribute("value");
  byId("save").disabled = unsaved === results.length;
  byId("clear").disabled = !jobs.length;
}

byId("save").onclick = () => {
  const rows = jobs.flatMap((job) => job.results ?? []).map((result) => result.csv_row ?? "");
  const href = URL.createObjectURL(new Blob([csvHeader, ...rows], { type: "text/csv" }));
  Object.assign(make("a", ""), { href, download: "predictions.csv" }).click();
  URL.revokeObjectURL(href);
};
byId("clear").onclick = () => {
  sending?.abort();
  [jobs, sending] = [[], null];
  byId("results").replaceChildren();
  byId("choose").focus();
  report();
};
byId("choose").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  add(target.files);
  target.value = "";
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  connect();
};
// A file may be dropped anywhere. Otherwise the browser would leave the page to show it.
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}
connect();
