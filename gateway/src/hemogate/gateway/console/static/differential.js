// The cell counter. Its whole state is the form's `tally`, a letter a cell, which drafts.js keeps and a scan puts back.
// The person is looking into a microscope, so a key that does not count makes a sound.

import { onKey } from "./keys.js";
import { ask, isBusy, parsed, say, show, unsaved, visit } from "./visits.js";

const PREVIEW_MS = 200;
const form = () => document.getElementById("differential");
const tiles = () => [...form().querySelectorAll("[data-letter]")];
const tally = () => form().elements.tally.value;
const target = () => Number(form().elements.cells.value);
const countOf = (letter) => tally().split(letter).length - 1;
// Nucleated red cells are counted beside the white ones.
const total = () => tally().length - countOf(form().querySelector("[data-apart]").dataset.letter);
const labelOf = (letter) => form().querySelector(`[data-letter="${letter}"] .label`)?.textContent;

let cleared = ""; // what "Start again" took away
let audio, previewing, saving = false;

function sound(hertz, seconds) {
  audio ??= new AudioContext();
  const tone = new OscillatorNode(audio, { frequency: hertz });
  tone.connect(new GainNode(audio, { gain: 0.15 })).connect(audio.destination);
  tone.start(), tone.stop(audio.currentTime + seconds);
}

const tell = (text) => (document.getElementById("heard").textContent = text);
const refuse = (text) => (tell(text), sound(180, 0.12));

function change(to, text) {
  form().elements.tally.value = to;
  tell(text);
  form().elements.tally.dispatchEvent(new Event("input", { bubbles: true }));
}

function add(letter) {
  if (total() >= target()) return refuse(`The count is complete, so that ${labelOf(letter).toLowerCase()} key was not counted.`);
  change(tally() + letter, labelOf(letter));
  if (total() === target()) tell("The count is complete."), sound(880, 0.5);
}

function undo() {
  if (tally()) return change(tally().slice(0, -1), `Taken back: ${labelOf(tally().at(-1))}`);
  if (!cleared) return refuse("There is nothing to undo.");
  change(cleared, "The count is back."), (cleared = "");
}

function preview() {
  const place = document.getElementById("gives"), own = form();
  clearTimeout(previewing);
  if (!own) return;
  if (tally() && total() !== target()) {
    previewing = null;
    place.textContent = total() < target() ? "Absolute counts follow when the count is complete." : "More cells are counted than the count is set to.";
    return void (place.ariaBusy = null);
  }
  place.ariaBusy = "true";
  const request = (previewing = setTimeout(async () => {
    const address = `/differential/preview${new URL(own.getAttribute("action"), location).search}`;
    const response = await ask(address, { method: "POST", body: new URLSearchParams(new FormData(own)) }).catch(() => null);
    const html = response?.ok && !response.redirected ? await response.text().catch(() => null) : null;
    if (previewing !== request) return;
    place.innerHTML = html ?? "No answer from the gateway. Your count is kept.";
    place.ariaBusy = null;
    if (html === null) previewing = setTimeout(preview, 2000);
  }, PREVIEW_MS));
}

function begin() {
  form().classList.add("ready");
  [cleared, saving] = ["", false];
  tell("Ready to count."), sound(520, 0.08);
}

function draw() {
  if (!form()) return;
  if (!form().classList.contains("ready")) begin();
  const cells = total();
  form().elements.total.value = `${cells} of ${target()}`;
  Object.assign(form().querySelector("progress"), { max: target(), value: cells });
  form().classList.toggle("complete", cells === target());
  for (const tile of tiles()) {
    const count = countOf(tile.dataset.letter), share = Number(((100 * count) / cells).toFixed(1));
    tile.querySelector("b").textContent = count;
    tile.querySelector(".percent").textContent = count && cells ? `${share}${"apart" in tile.dataset ? " per 100" : "%"}` : "";
    tile.classList.toggle("last", tile.dataset.letter === tally().at(-1));
  }
  form().classList.toggle("has-nrbc", tally().length > cells);
  preview();
}

onKey((key, event) => {
  if (!form() || !(key === "Backspace" || (key.length === 1 && key !== " "))) return false;
  // A key that is held down is one cell.
  if (event.repeat || saving) return true;
  const pressed = CSS.escape(key.toLowerCase());
  const tile = form().querySelector(`[data-press="${pressed}"]`), box = form().querySelector(`[data-jump="${pressed}"]`);
  const targets = [...form().elements.cells], by = { "+": 1, "-": -1 }[key];
  if (key === "Backspace") undo();
  else if (tile) add(tile.dataset.letter);
  else if (by) targets[targets.findIndex(({ checked }) => checked) + by]?.click();
  // In mid-count, a slip into a box would swallow the cells that follow.
  else if (box && (!tally() || total() >= target())) box.focus();
  else refuse(`${key.toUpperCase()} counts no cell.`);
  return true;
}, () => {
  const before = cleared, heard = document.getElementById("heard")?.textContent;
  return () => void ((cleared = before), form() && tell(heard));
});

document.addEventListener("click", ({ target: clicked }) => {
  const button = clicked.closest("#differential button[type=button]");
  if (!button || button.closest(".notice") || saving) return;
  if (button.dataset.letter) add(button.dataset.letter);
  else if (button.id === "undo") undo();
  else if (tally()) (cleared = tally()), change("", "Cleared. Undo brings the count back.");
});

// Sent by fetch, so that a lost connection leaves the page and its count on screen.
document.addEventListener("submit", async (event) => {
  const own = event.target;
  if (own !== form()) return;
  event.preventDefault();
  if (saving) return;
  saving = true;
  const response = await ask(own.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(own)) }).catch(() => null);
  const fresh = response && (await parsed(response).catch(() => null));
  const saved = response?.redirected && new URL(response.url).searchParams.has("done");
  if (saved) document.dispatchEvent(new CustomEvent("saved", { detail: own }));
  // The next tube was scanned meanwhile, and stays.
  if (isBusy() || !own.isConnected) return void (saved || unsaved(own));
  if (response?.redirected) return visit(response.url);
  saving = false;
  if (fresh?.getElementById("differential")) return show(fresh), scrollTo(0, 0);
  const refusal = fresh?.querySelector("main [role=alert]")?.textContent;
  say(refusal ?? "No answer from the gateway, so this may not be saved. Your count is kept: save it again.");
}, true);

// Ahead of the drafts, which keep the total as it then stands.
for (const name of ["input", "restored", "shown"]) document.addEventListener(name, draw, true);
// Ctrl+Enter saves the form that was last worked in, which after a reload is none.
document.addEventListener("restored", () => form()?.elements.tally.dispatchEvent(new Event("focusin", { bubbles: true })));
document.addEventListener("shown", () => form()?.elements.tally.dispatchEvent(new Event("focusin", { bubbles: true })));
// A page that comes back from the browser's cache would still be saving.
addEventListener("pageshow", ({ persisted }) => persisted && form() && location.reload());
draw();
