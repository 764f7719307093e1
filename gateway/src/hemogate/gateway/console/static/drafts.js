// Keeps what was typed and not saved, for one user and one record, in this window only.
// It outlives other saves, a reload, a lost connection and a new login, but not the window or a sign-out.

import { visit } from "./visits.js";

const KEPT_MS = 12 * 3600 * 1000;
const NOT_KEPT = "[type=hidden], [type=password], [name=author], [data-not-kept], button";

const user = document.querySelector("[data-user]").dataset.user;
const restored = new WeakSet();
const isTick = (field) => ["checkbox", "radio"].includes(field.type);
const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
const fieldsOf = (form) => [...form.elements].filter((field) => field.name && !field.matches(NOT_KEPT));
const forms = () => [...document.querySelectorAll("main form[method=post]")].filter((form) => fieldsOf(form).length);
const revisionOf = (form) => form.elements.revision?.value;

// The record that a form is about: its tube, or else its address and the state that its page shows.
function recordOf(form) {
  const address = new URL(form.getAttribute("action") ?? "", location);
  address.searchParams.delete("done");
  return form.dataset.tube ?? `${address} ${document.querySelector("[data-layout]")?.dataset.layout.split(" ")[0]}`;
}

const keyFor = (record, id) => `draft ${JSON.stringify([user, record, id])}`;
const keyOf = (form) => keyFor(recordOf(form), form.getAttribute("id") ?? forms().indexOf(form));
const read = (key) => JSON.parse(sessionStorage.getItem(key));
const allKeys = () => Object.keys(sessionStorage).filter((key) => key.startsWith("draft "));

function isChanged(field) {
  if (field.options) return [...field.options].some((option, at) => option.selected && at && !option.defaultSelected);
  return isTick(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

// What the form held before anything was typed. A refused form does not know.
function basisOf(form) {
  const given = (field) => (field.options ? field.querySelector("[selected]")?.value : isTick(field) ? field.defaultChecked : field.defaultValue);
  const held = "refused" in form.dataset ? [] : fieldsOf(form).filter(given);
  return Object.fromEntries(held.map((field) => [nameOf(field), given(field)]));
}

// A refused form comes back from the gateway filled in. Ticks are kept all together, as they make one choice.
function typedIn(form) {
  const fields = fieldsOf(form), refused = "refused" in form.dataset;
  const ticked = fields.some((field) => isTick(field) && (isChanged(field) || (refused && field.checked)));
  return fields.filter((field) => (isTick(field) ? ticked : isChanged(field) || (refused && field.value)));
}

/** The ids of a tube's forms in which this user has left something unsaved, on this page or another. */
export function unsavedOn(tube) {
  forms().forEach(keep);
  const drafts = allKeys().map((key) => JSON.parse(key.slice("draft ".length)));
  return drafts.filter(([owner, record]) => owner === user && record === tube).map(([, , id]) => id);
}

function keep(form) {
  // A form must not overwrite its draft before that has been restored.
  if ("done" in form.dataset || !restored.has(form)) return;
  const typed = typedIn(form), key = keyOf(form), before = read(key);
  if (!typed.length) return sessionStorage.removeItem(key);
  const values = Object.fromEntries(typed.map((field) => [nameOf(field), isTick(field) ? field.checked : field.value]));
  const words = typed.flatMap((field) => {
    if (isTick(field)) return field.checked ? [field.labels[0]?.lastChild.textContent.trim()] : [];
    return field.hidden ? [] : [`${field.ariaLabel ?? field.name}: ${field.value}`];
  });
  const isSame = JSON.stringify(before?.values) === JSON.stringify(values);
  const draft = { values, words, at: Date.now(), revision: revisionOf(form), basis: basisOf(form), outdated: "outdated" in form.dataset };
  if (!isSame) sessionStorage.setItem(key, JSON.stringify(draft));
}

function forget(form) {
  form.dataset.done = "";
  sessionStorage.removeItem(keyOf(form));
}

function note(text, discard) {
  const notice = Object.assign(document.createElement("p"), { className: "notice caution kept", textContent: `${text} ` });
  const button = Object.assign(document.createElement("button"), { type: "button", className: "plain", textContent: "Discard" });
  button.addEventListener("click", () => (notice.remove(), discard()));
  notice.append(button);
  return notice;
}

const annotate = (form, notice) => (form.parentElement.matches("details") ? form.before(notice) : form.prepend(notice));

function restore(form) {
  restored.add(form);
  const draft = read(keyOf(form));
  // A refused form has come back with what was typed, and does not know what stood in it before.
  const startAgain = () => (forget(form), visit(location.href));
  if ("refused" in form.dataset) return annotate(form, note("What you typed is kept.", startAgain));
  if (!draft) return;
  const hasChanged = draft.revision !== revisionOf(form);
  // Someone has since entered what this form would replace. Its first save is refused, as if it had stayed open.
  const outdated = hasChanged && (draft.outdated || JSON.stringify(draft.basis) !== JSON.stringify(basisOf(form)));
  if (outdated) (form.elements.revision.value = draft.revision), (form.dataset.outdated = "");
  for (const field of fieldsOf(form).filter((each) => nameOf(each) in draft.values)) {
    const name = nameOf(field), merges = outdated && isTick(field);
    // The other person's ticks stay, unless this user chose against them.
    if (merges && draft.values[name] === Boolean(draft.basis[name])) continue;
    field[isTick(field) ? "checked" : "value"] = draft.values[name];
    if (merges) field.dispatchEvent(new Event("ticked", { bubbles: true }));
    // What would be saved is in view.
    if (isChanged(field)) for (let at = field; (at = at.parentElement.closest("details")); ) at.open = true;
  }
  if (!(outdated || typedIn(form).length)) return;
  const time = new Date(draft.at).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const since = hasChanged ? " The record has changed since." : "";
  const changed = () => form.dispatchEvent(new Event("restored", { bubbles: true }));
  annotate(form, note(`You typed this at ${time}, and it is not saved.${since}`, outdated ? startAgain : () => (form.reset(), changed())));
  changed();
}

function restoreAll() {
  forms().forEach(restore);
  // A tube may no longer offer the form, as when someone else has made the call.
  const place = document.querySelector("[data-drafts]"), shown = forms().map(keyOf);
  for (const id of place ? unsavedOn(place.dataset.drafts) : []) {
    const key = keyFor(place.dataset.drafts, id);
    const text = id === "differential" ? "Your differential is not saved." : `You typed this, and it was not saved. ${read(key).words.join("; ")}.`;
    if (!shown.includes(key)) place.append(note(text, () => sessionStorage.removeItem(key)));
  }
}

for (const key of allKeys()) if (Date.now() - read(key).at > KEPT_MS) sessionStorage.removeItem(key);
// Outside the worklist, the page that follows a form says whether it was saved.
if (sessionStorage.sent && new URLSearchParams(location.search).has("done")) sessionStorage.removeItem(sessionStorage.sent);
sessionStorage.removeItem("sent");

for (const name of ["input", "restored"]) {
  document.addEventListener(name, ({ target }) => {
    const form = target.form ?? target;
    if (!forms().includes(form)) return;
    delete form.dataset.done;
    restored.add(form);
    keep(form);
  });
}
document.addEventListener("leaving", () => forms().forEach(keep));
document.addEventListener("saved", ({ detail: form }) => forget(form));
document.addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (form.getAttribute("action") === "/logout") {
    for (const key of allKeys()) if (key.startsWith(`draft [${JSON.stringify(user)},`)) sessionStorage.removeItem(key);
  } else if (!defaultPrevented && forms().includes(form)) {
    sessionStorage.sent = keyOf(form);
  }
});
document.addEventListener("shown", restoreAll);
// After the other scripts, which may follow what is restored.
addEventListener("DOMContentLoaded", restoreAll);
