// The token, and a regular look at whether the server is still there and still has the same models.
const CHECK_MS = 3000, PATIENCE_MS = 8000;
const LOST = "The server does not answer. Check that it is running. Your answers are kept, and waiting files are sent when it is back.";
const server = { info: null, isReady: false, token: new URLSearchParams(location.search).get("token") ?? "" };
let checking = null, nextCheck = null;

const authorisation = () => (server.token ? { Authorization: "Bearer " + server.token } : {});

// The server's description, "locked" if it wants another token, or "lost".
async function askServer(signal) {
  if (/[^!-~]/.test(server.token)) return "locked"; // No header can hold it.
  try {
    const response = await fetch("info", { headers: authorisation(), signal });
    return response.status === 401 ? "locked" : response.ok ? await response.json() : "lost";
  } catch {
    return "lost";
  }
}

// Updates `server` and the banner, and then sends the event "checked". A later call replaces one that still waits.
async function checkServer() {
  clearTimeout(nextCheck);
  checking?.abort();
  const check = (checking = new AbortController()), deadline = setTimeout(() => check.abort(), PATIENCE_MS);
  const reply = await askServer(check.signal), isLocked = reply === "locked", isLost = reply === "lost";
  clearTimeout(deadline);
  if (check !== checking) return;
  server.isReady = !isLocked && !isLost;
  if (server.isReady) server.info = reply;
  const refusal = server.info ? "The server was started again, and does not take this token. Your answers are kept." : "That token is wrong. Try again.";
  setText(byId("trouble"), isLost ? LOST : isLocked && server.token ? refusal : "");
  byId("banner").hidden = !byId("trouble").textContent;
  byId("retry").hidden = !isLost;
  byId("sign-in").hidden = !isLocked;
  if (isLocked) byId("token").focus();
  else nextCheck = setTimeout(checkServer, CHECK_MS);
  dispatchEvent(new Event("checked"));
}

// A screen reader says a live region again each time that it is written.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  server.token = byId("token").value.trim().replace(/^https?:.*[?&]token=/, "");
  checkServer();
};
