// A scan that opened nothing, as it came at the lock or while the page was being left. The person expects
// another tube, so the earlier one is closed when the page comes back.

import { burstIn } from "./scans.js";
import { openScanned } from "./visits.js";

const asksForPassword = () => document.querySelector("[type=password]");
let atTheLock = [], sinceLeaving = 0;

export function handleMissedScan() {
  if (!sessionStorage.missedScan || asksForPassword()) return;
  sessionStorage.removeItem("missedScan");
  atTheLock = [];
  if (document.querySelector("main :is(.bench.chosen, .counter)")) openScanned(null, "A scan came while no tube could be opened. Scan again.");
}

addEventListener("keydown", ({ key = "", timeStamp }) => {
  if (key.length !== 1) return;
  sinceLeaving++;
  if (!asksForPassword()) return;
  // Of a password, no more is kept than where its digits are.
  atTheLock = [...atTheLock.slice(-20), { key: /\d/.test(key) ? "0" : "x", at: timeStamp }];
  if (burstIn(atTheLock)) sessionStorage.missedScan = "1";
}, true);
addEventListener("beforeunload", () => (sinceLeaving = 0));
addEventListener("pagehide", () => sinceLeaving && (sessionStorage.missedScan = "1"));
handleMissedScan();
