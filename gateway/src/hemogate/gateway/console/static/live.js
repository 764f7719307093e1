// Keeps the parts marked data-live current, and shows a banner when it cannot.

import { syncLock, isLogin, user } from "./lock.js";
import { ask, isBusy, parsed, show } from "./visits.js";

const REFRESH_MS = 2000;
const LOST_MS = 7000;

let askedAt = Date.now(); // when the page's content was last requested with success
const layoutOf = (page) => page.querySelector("[data-layout]")?.dataset.layout;
const sourceNow = () => document.querySelector("[data-source]")?.dataset.source ?? location.href;

function showStatus() {
  document.body.classList.toggle("offline", Math.abs(Date.now() - askedAt) > LOST_MS);
  const urgent = document.querySelector("nav .count");
  document.title = (urgent ? "(!) " : "") + document.title.replace("(!) ", "");
}

async function refresh() {
  const started = Date.now();
  const source = sourceNow();
  const response = await ask(source, { timeout: LOST_MS, headers: { "x-refresh": "1" } });
  if (response.redirected && !(user && isLogin(response))) return location.assign(response.url);
  if (!response.ok) return;
  const fresh = await parsed(response);
  if (started < askedAt && askedAt <= Date.now()) return; // a later refresh has been answered
  if (!syncLock(response, fresh)) return;
  // The answer is about a tube that is no longer the one on screen.
  if (source !== sourceNow() || isBusy()) return void (askedAt = started);
  // The first item on an empty worklist, or a new treatment on a line, brings forms of its own.
  if (!isLogin(response) && layoutOf(fresh) !== layoutOf(document)) {
    if (!fresh.querySelector(".bench")) return location.replace(source);
    // The search box would be replaced under its user's hands.
    if (!document.activeElement.matches("[type=search]:not(:placeholder-shown)")) show(fresh);
  }
  const aimedAt = document.querySelector(".actions:hover"), top = aimedAt?.getBoundingClientRect().top;
  for (const part of document.querySelectorAll("[data-live]")) {
    const html = fresh.getElementById(part.id)?.innerHTML ?? "";
    // A live reading is put in again even so, which restarts its expiry (see station.css).
    const unchanged = html === part.innerHTML && !part.querySelector(".line .current");
    // Replacing a link or a button between a press and its release would swallow the click.
    if (unchanged || part.querySelector("a:active, button:active")) continue;
    const focused = part.contains(document.activeElement) && document.activeElement;
    const by = focused && (focused.id ? "id" : "href");
    part.innerHTML = html;
    if (by) part.querySelector(`[${by}="${CSS.escape(focused.getAttribute(by))}"]`)?.focus({ preventScroll: true });
  }
  askedAt = started;
  // A new notice must not move another button under the pointer. Observers of the parts have their turn first.
  if (aimedAt) queueMicrotask(() => scrollBy(0, aimedAt.getBoundingClientRect().top - top));
}

async function update() {
  await refresh().catch(() => {}); // showStatus() reports the failure
  showStatus();
}

async function follow() {
  await update();
  setTimeout(follow, REFRESH_MS);
}

showStatus();
setTimeout(follow, REFRESH_MS);
setInterval(showStatus, 500);
document.addEventListener("signed-in", update);
document.addEventListener("visibilitychange", () => {
  showStatus();
  if (!document.hidden) update();
});
