// The gateway decides when a login has ended. The page then hides its content where it stands, without loading
// another, so that typed text is kept and the browser goes on allowing the alarms' sound.

import { isIdle, startAgain } from "./idle.js";
import { handleMissedScan } from "./missed.js";

const template = document.getElementById("lock");

let screen = null; // the lock, while it is shown
let before = null; // where the person was

export const user = document.querySelector("[data-user]").dataset.user;
export const isLogin = (response) => new URL(response.url).pathname === "/login";

function lock() {
  if (screen) return;
  before = { focused: document.activeElement, top: scrollY };
  screen = template.content.firstElementChild.cloneNode(true);
  document.body.classList.add("locked");
  document.body.append(screen);
  screen.querySelector("form").addEventListener("submit", signIn);
  screen.addEventListener("click", (event) => event.target.matches("#other-user a") && (event.preventDefault(), location.reload()));
  screen.querySelector("[type=password]").focus();
}

function unlock() {
  if (!screen) return;
  screen.remove();
  screen = null;
  startAgain();
  document.body.classList.remove("locked");
  before.focused?.focus({ preventScroll: true });
  scrollTo(0, before.top);
  handleMissedScan();
}

async function signIn(event) {
  event.preventDefault();
  const { target: form } = event, { name, password } = form.elements, fault = form.querySelector("[role=alert]");
  const body = new URLSearchParams(new FormData(form));
  password.value = "";
  const response = await fetch("/login", { method: "POST", body, redirect: "manual" }).catch(() => null);
  fault.hidden = response?.type === "opaqueredirect";
  fault.textContent = response?.status === 403 ? "The name or the password is wrong." : "No answer from the gateway.";
  if (!fault.hidden) return;
  // Another person gets a page of their own, with their name and the forms of their role.
  if (name.value.trim().toLowerCase() !== user.toLowerCase()) location.reload();
  else document.dispatchEvent(new Event("signed-in"));
}

/** Lock or unlock by the answer to a refresh. Returns whether that answer still shows the alarms. */
export function syncLock(response, fresh) {
  const watching = Boolean(fresh.querySelector("[data-user]"));
  if (template) isLogin(response) ? lock() : unlock();
  screen?.classList.toggle("unwatched", !watching);
  return watching;
}

// No key may reach the hidden page's shortcuts.
addEventListener("keydown", (event) => screen && event.stopImmediatePropagation(), true);
if (template) setInterval(() => document.body.classList.contains("offline") && isIdle() && lock(), 500);
