// The keyboard, which a person shares with a barcode scanner. A key outside a text box is held back until it is
// clear which of them sent it, and whatever a scan did to a form is undone. Enter never saves a tube's form.
// Keys that follow a scan or a save wait for its tube, but nothing is saved on a tube that is not yet on screen.

import { FAST_MS, SLOW_MS, STALL_MS, burstIn, judge, paceOf, textOf } from "./scans.js";
import { ask, isBusy, openScanned, say, sayOnNextTube } from "./visits.js";

const LONGEST_RUN = 200;
const TEXT_BOX = "textarea, select, input:not([type=checkbox], [type=radio], [type=submit], [type=button])";
// With the cursor in these boxes, a scan fills the box.
const TAKES_SCANS = "input[name=sample_id], input[name=patient_id]";
// A scan of a tube's barcode must not fill this one.
const NEW_PATIENT = "#assign [name=patient_id]";
// Some scanners send carriage return, line feed, tab and end of text as control keys.
const CONTROL_SUFFIXES = { m: "Enter", j: "Enter", i: "Tab", c: "Enter" };

const handlers = [], snapshots = [], timers = [];
const listeningSince = performance.now();
let run = []; // the latest characters, each with a way to undo it and all after it
let held = []; // those of them that may yet prove a scanner's
let queued = []; // a person's keys that wait for a tube. One without a `key` is one that cannot wait, such as a save.
let keysPressed = 0, lastScanned = 0; // keys are numbered as they come
let scannedAt = -Infinity;
let deciding = null; // whether the last run was a scan, while the gateway is asked
let lastForm = null; // the form last typed or clicked in

/**
 * Give `handler` each key that a person presses outside a text box, as (key, event), until one returns true.
 * `snapshot` returns a function that puts the handler's state back, which is called if the keys prove to be a slow
 * scanner's. On a page with `data-quick-keys`, they come with almost no delay.
 */
export function onKey(handler, snapshot) {
  handlers.unshift(handler);
  if (snapshot) snapshots.push(snapshot);
}

function snapshot() {
  const fields = [...document.querySelectorAll("input:not([type=hidden], [type=password]), textarea, select")];
  const before = fields.map(({ value, checked }) => ({ value, checked }));
  const closed = [...document.querySelectorAll("details:not([open])")], focused = document.activeElement;
  const others = snapshots.map((take) => take());
  return () => {
    const changed = fields.filter((field, at) => field.value !== before[at].value || field.checked !== before[at].checked);
    for (const field of changed) Object.assign(field, before[fields.indexOf(field)]);
    for (const details of closed) details.open = false;
    if (document.activeElement !== focused) document.activeElement.blur(), focused.focus({ preventScroll: true });
    for (const undo of others) undo();
    for (const form of new Set(changed.map(({ form }) => form))) form?.dispatchEvent(new Event("restored", { bubbles: true }));
  };
}

const isLoading = () => isBusy() || Boolean(deciding?.sure);
const isInBox = ({ target }) => target.matches(TEXT_BOX) && !isLoading();
const offer = (event) => !isLoading() && handlers.some((handler) => handler(event.key, event));

function act(each) {
  each.undo = snapshot();
  // An earlier key may have moved the cursor into a box.
  if (document.activeElement.matches(TEXT_BOX)) document.execCommand("insertText", false, each.key);
  else offer(each.event);
}

function catchUp() {
  while (queued.length && !isBusy() && !deciding) {
    if (queued[0].key) act(queued.shift());
    else (queued = []), say("You were ahead of the screen, so this entry is not saved. Check it, and then save it.");
  }
}

function release() {
  queued.push(...held.splice(0));
  catchUp();
}

// Takes a scan's keys out of the page. Those before them belong to the tube on screen, if one is.
function undo(keys) {
  const earlier = [...queued, ...held].filter(({ number }) => number < keys[0].number);
  [queued, held] = [queued, held].map((some) => some.filter(({ number }) => number > keys.at(-1).number));
  keys.find((each) => each.undo)?.undo();
  for (const each of keys) each.undo = null;
  for (const each of earlier) if (each.key && !isLoading()) act(each);
  if (earlier.some(({ key }) => !key)) sayOnNextTube("Your entry on the tube before this one was not saved: it had not opened yet.");
}

async function known(ids) {
  const response = await ask(`/worklist/known?${new URLSearchParams(ids.map((id) => ["id", id]))}`);
  return response.json();
}

const idOf = (keys) => textOf(keys).trim();

const isIn = (boxes, { inBox, event }) => inBox && event.target.matches(boxes);

function accept(keys, doubt, isOfATube) {
  const { event, at, number } = keys[0];
  undo(keys);
  // The gateway was still being asked about these keys when the next tube was scanned.
  if (number < lastScanned) return;
  lastScanned = number;
  if (doubt) return openScanned(null, doubt);
  if (at - listeningSince < 2 * Math.min(paceOf(keys), FAST_MS)) {
    return openScanned(null, "The page was still loading, and may have missed the start of the scan. Scan again.");
  }
  if (!isIn(TAKES_SCANS, keys[0]) || (isOfATube && isIn(NEW_PATIENT, keys[0]))) return openScanned(idOf(keys));
  event.target.value = idOf(keys).replace(/^\][A-Za-z]\w/, "");
  event.target.dispatchEvent(new Event("input", { bubbles: true }));
}

// What these keys may have been scanned as, the likeliest first.
function readingsOf(keys, suffix) {
  const endingWith = (some, scan) => scan?.starts.map((start) => some.slice(start)) ?? [];
  const scan = keys.length ? judge(keys, suffix) : null, burst = burstIn(keys);
  if (!burst || (suffix && scan?.sure)) return scan && { readings: endingWith(keys, scan), sure: scan.sure };
  // A scanner that sends no suffix. A pause beside its keys may have been a stall.
  const before = keys.slice(0, burst.end);
  const readings = [before.slice(burst.start), ...endingWith(before, judge(before)), ...endingWith(keys, scan)];
  return { readings: [...new Map(readings.map((each) => [idOf(each), each])).values()].slice(0, 4), sure: true };
}

// Takes out this scan and any before it in the run. The keys after it wait for its tube.
function takeOut(keys, scan) {
  let start = keys.indexOf(scan[0]);
  for (let burst; (burst = burstIn(keys.slice(0, start))); ) start = burst.start;
  undo(keys.slice(start));
  held = keys.slice(keys.indexOf(scan.at(-1)) + 1);
}

// The run has ended, with a suffix or in silence. Returns what it may be.
function conclude(suffix) {
  timers.splice(0).forEach(clearTimeout);
  const keys = run.splice(0), scan = readingsOf(keys, suffix), last = keys.at(-1);
  // In these boxes, a whole id that is quickly typed is no reason to leave them.
  const stays = () => isIn(`${TAKES_SCANS}, [type=search]`, last) && !(scan.sure && isIn(NEW_PATIENT, last));
  if (!scan || (!suffix && stays())) return release(), null;
  const { readings, sure } = scan, ids = readings.map(idOf);
  if (sure) takeOut(keys, readings[0]);
  else release();
  if (sure && readings.length === 1 && !isIn(NEW_PATIENT, last)) return accept(readings[0]), release(), scan;
  // If the gateway does not answer, an Enter outside a box is taken as the end of a scan.
  const unanswered = () => (suffix?.key === "Enter" && !last.inBox ? ids.slice(0, 1) : []);
  const asked = (deciding = known(ids).catch(unanswered).then((found) => {
    if (deciding === asked) deciding = null;
    const reading = readings[ids.indexOf(found[0])] ?? (sure && readings[0]);
    if (reading) accept(reading, found.length > 1 && `The scan reads as ${found.join(" or ")}. Scan again.`, found.length > 0);
    catchUp();
    return Boolean(reading);
  }));
  asked.sure = sure;
  return release(), scan;
}

// A page that was busy runs its timers late, and keys may be waiting behind them.
function after(ms, then) {
  const due = performance.now() + ms;
  timers.push(setTimeout(() => (performance.now() - due > SLOW_MS ? after(SLOW_MS, then) : then()), ms));
}

function take(event) {
  const since = (each) => event.timeStamp - each?.at, burst = burstIn(run);
  // After a scan without a suffix, a person may go on typing with no pause.
  if (since(run.at(-1)) > STALL_MS || (burst && since(run[burst.end - 1]) > STALL_MS && since(run.at(-1)) > FAST_MS)) conclude();
  const inBox = isInBox(event);
  const each = { key: event.key, at: event.timeStamp, number: ++keysPressed, inBox, event, undo: inBox ? snapshot() : null };
  run = [...run.slice(-LONGEST_RUN), each];
  if (!inBox) event.preventDefault(), held.push(each);
  timers.splice(0).forEach(clearTimeout);
  after(STALL_MS, conclude);
  // Keys at a scanner's pace stay held, since the scanner may only have stalled.
  if (burstIn(run)) return;
  const quick = document.querySelector("[data-quick-keys]");
  if (event.key === " ") release();
  else if (held.length < (quick ? 4 : 2) || paceOf(held) > FAST_MS) after(quick ? FAST_MS : SLOW_MS, release);
}

async function save() {
  if ((await deciding) || isBusy()) return;
  if (lastForm?.closest("main")) lastForm.requestSubmit(lastForm.querySelector("button[data-default]"));
  else if (document.querySelector("main .kept")) say("Nothing was saved. Go to the form that holds your entry, and then save it.");
}

document.addEventListener("keydown", (event) => {
  const { key = "", target, timeStamp } = event;
  if (["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock", "NumLock", "Dead", ""].includes(key) || event.isComposing) return;
  // Nothing that is typed beside a password may be looked up as an id.
  if (target.form?.querySelector("[type=password]")) return void (run = []);
  const inBox = isInBox(event);
  const control = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const swallow = () => (event.preventDefault(), event.stopImmediatePropagation());
  if (key.length === 1 && !control && !event.repeat && (key !== " " || inBox || held.length || queued.length)) return take(event);
  const ending = control ? CONTROL_SUFFIXES[key.toLowerCase()] : ["Enter", "Tab"].includes(key) && key;
  // A suffix may be two keys, of which the second must not save or move.
  if (timeStamp - scannedAt < SLOW_MS && !run.length && (ending || key === "Enter" || key === "ArrowDown")) return swallow();
  const inTime = timeStamp - run.at(-1)?.at <= (control ? FAST_MS : STALL_MS);
  const scan = conclude(ending && inTime ? { key: ending, at: timeStamp } : null);
  if (scan?.sure) scannedAt = timeStamp;
  if (isLoading() && queued.length && !event.repeat) queued.push({ number: ++keysPressed });
  if (scan?.sure || (scan && ending === "Enter" && !inBox)) return swallow();
  if (key === "Enter" && control) {
    swallow();
    if (!event.repeat) save();
  } else if (key === "Enter" && target.matches("input") && (target.form?.dataset.tube || (scan && target.form?.method === "post"))) {
    swallow();
  } else if (!control && !document.activeElement.matches(TEXT_BOX) && offer(event)) {
    event.preventDefault();
  } else if (key === "Escape") {
    document.activeElement.blur();
  }
}, true);

for (const name of ["input", "focusin"]) document.addEventListener(name, ({ target }) => (lastForm = target.form ?? lastForm));
// A click may have moved the cursor, so what follows is no part of what came before.
document.addEventListener("pointerdown", () => conclude(), true);

document.addEventListener("settled", ({ detail: asExpected }) => (asExpected ? catchUp() : ([queued, held] = [[], []])));

// A key reaches only what is on screen. A narrow window shows the list or the tube.
onKey((key, event) => {
  const field = key.length === 1 && document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
  if (!field || event.repeat || !(field.closest("details") ?? field).checkVisibility()) return false;
  field.closest("details")?.setAttribute("open", "");
  if (field.matches(TEXT_BOX)) field.focus(), field.select();
  else field.click();
  // In a narrow window the forms are below the values.
  if (field.getBoundingClientRect().bottom > innerHeight) field.form?.scrollIntoView({ block: "nearest" });
  lastForm = field.form ?? lastForm;
  return true;
});
