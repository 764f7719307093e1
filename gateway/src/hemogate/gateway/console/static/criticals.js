// A new critical value flashes and sounds on every page, until someone at this screen has seen it.

import { onKey } from "./keys.js";
import { visit } from "./visits.js";

const CHIME_MS = 8000;

const banner = document.getElementById("criticals");
const listed = () => [...banner.querySelectorAll("[data-critical]")];
// Criticals that already wait when the window opens are in its banner, and do not count as new.
let seen = JSON.parse(sessionStorage.seenCriticals ?? "null") ?? listed().map((each) => each.dataset.critical);
// Nor do the older ones for which the banner had no room.
const oldest = (sessionStorage.oldestCritical ??= banner.querySelector("[data-more]") ? listed().at(-1).dataset.since : 0);
// A call can fall due on a tube that has waited too long for a place in the banner. Then only the number rises.
const waiting = () => Number(banner.querySelector("[data-waiting]")?.dataset.waiting ?? 0);
let seenWaiting = Number(sessionStorage.seenWaiting ?? waiting());
let audio = null, chimedAt = -Infinity;

const fresh = () => listed().filter((each) => !seen.includes(each.dataset.critical) && each.dataset.since >= Number(oldest));

function see(links) {
  seen = [...seen, ...links.map((each) => each.dataset.critical)].slice(-200);
  seenWaiting += links.length;
  sessionStorage.seenCriticals = JSON.stringify(seen);
  update();
}

function chime() {
  audio ??= new AudioContext();
  audio.resume();
  banner.classList.toggle("unheard", audio.state !== "running");
  if (audio.state !== "running" || performance.now() - chimedAt < CHIME_MS) return;
  chimedAt = performance.now();
  // Two falling notes, unlike the dialysis alarms' bursts.
  for (const [index, frequency] of [1047, 784].entries()) {
    const at = audio.currentTime + 0.3 * index, gain = new GainNode(audio, { gain: 0 });
    gain.gain.setValueAtTime(0.4, at).exponentialRampToValueAtTime(0.001, at + 0.7);
    const note = new OscillatorNode(audio, { frequency });
    note.connect(gain).connect(audio.destination);
    note.start(at);
    note.stop(at + 0.7);
  }
}

function update() {
  sessionStorage.seenWaiting = seenWaiting = Math.min(seenWaiting, waiting());
  const news = fresh().length > 0 || waiting() > seenWaiting;
  banner.classList.toggle("new", news);
  // At a nurses' station, a tone must mean a dialysis line.
  if (news && !document.querySelector("[data-tone]")) chime();
  else chimedAt = -Infinity;
}

banner.addEventListener("click", ({ target }) => target.closest("a, button") && ((seenWaiting = waiting()), see(fresh())));
onKey((key) => {
  const link = key.toLowerCase() === "c" && (fresh()[0] ?? listed()[0]);
  if (!link || location.pathname !== "/worklist") return false;
  see(fresh().slice(0, 1));
  visit(link.href);
  return true;
});
document.addEventListener("shown", () => {
  const tube = document.querySelector(".bench.chosen")?.dataset.layout;
  see(fresh().filter((each) => each.dataset.critical.startsWith(`${tube} `)));
});
new MutationObserver(update).observe(banner, { childList: true });
setInterval(update, 1000);
see([]);
