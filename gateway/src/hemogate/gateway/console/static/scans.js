// Tells a barcode scanner from a person. Both type, so only the pace and the last key tell them apart.
// Times are the keys' own stamps, which a busy page does not disturb.

export const FAST_MS = 40; // between keys, faster than fingers
export const SLOW_MS = 150; // a slow scanner, or a quick person
export const STALL_MS = 600; // the longest halt within one scan

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Infinity;
const gapsOf = (keys) => keys.slice(1).map((key, index) => key.at - keys[index].at);
export const paceOf = (keys) => median(gapsOf(keys));
export const textOf = (keys) => keys.map(({ key }) => key).join("");

// "sure": no person typed this. "maybe": it is a scan if a tube has this id.
function verdict(keys, suffix) {
  const text = textOf(keys), inBox = keys[0].inBox;
  const gaps = gapsOf(suffix ? [...keys, suffix] : keys), pace = median(gaps);
  const oneWord = !/\s/.test(text), code = oneWord && /\d/.test(text), long = text.length >= 4;
  const steady = text.length >= 5 && pace <= SLOW_MS && gaps.every((gap) => Math.abs(gap - pace) <= 0.15 * pace);
  if (!suffix) {
    // Fingers roll over a few keys at nearly a scanner's pace, but not over many. In a box they type words.
    const slowest = Math.max(...gaps), beyondTwo = text.length - 2;
    const allowed = inBox ? Math.min(FAST_MS, 10 * beyondTwo) : Math.min(1.5 * FAST_MS, 20 * beyondTwo);
    const unbroken = (inBox ? long : beyondTwo > 0) && slowest <= allowed;
    if (code && (unbroken || (steady && text.length >= 6 && (!inBox || pace <= 1.5 * FAST_MS)))) return "sure";
    return code && long && (slowest <= 1.5 * FAST_MS || (text.length >= 6 && (steady || pace <= FAST_MS))) ? "maybe" : null;
  }
  const enter = suffix.key === "Enter", fast = pace <= FAST_MS;
  if (inBox) {
    const unbroken = Math.max(...gaps) <= (long ? FAST_MS : FAST_MS / 2) && (long || enter);
    if (code && (unbroken || (fast && text.length >= 6) || (enter && steady))) return "sure";
  } else if ((enter && oneWord && fast) || (code && (fast || (pace <= SLOW_MS && (enter || long))))) {
    return "sure";
  }
  return fast || (long && (pace <= SLOW_MS || (enter && !inBox))) ? "maybe" : null;
}

/**
 * Where a scan may begin in a run of keys, each {key, at, inBox}. Null if a person typed them all.
 * A pause is either a scanner's stall or the moment when a person stopped typing and scanned, so `starts` has
 * each reading, the likeliest first.
 */
export function judge(keys, suffix) {
  const ended = suffix ? [...keys, suffix] : keys;
  const pauses = [...keys.keys()].filter(
    (index) => !index || keys[index].at - keys[index - 1].at > Math.max(3 * paceOf(ended.slice(index)), 1.5 * FAST_MS),
  );
  // What came before a pause is the scanner's too if it was as fast. Fingers can be as fast over two keys.
  const joins = (at, first) => {
    const part = keys.slice(pauses[at], pauses[at + 1]), isShort = keys.length - pauses[first] < 5;
    return at >= 0 && paceOf(part) <= FAST_MS && (part.length > 3 || isShort) && !/\s/.test(textOf(keys.slice(pauses[at])));
  };
  let first = pauses.length - 1;
  // One key between two stalls has no pace of its own.
  while (joins(first - 1, first) || (pauses[first] - pauses[first - 1] === 1 && joins(first - 2, first))) first--;
  const starts = pauses.slice(Math.max(0, first - 3), first + 1).reverse().filter((each) => verdict(keys.slice(each), suffix));
  return starts.length ? { starts, sure: verdict(keys.slice(starts[0]), suffix) === "sure" } : null;
}

/** The last stretch of keys that is a scan even without a suffix, whatever came before and after it. Or null. */
export function burstIn(keys) {
  const gapBefore = (index) => keys[index]?.at - keys[index - 1]?.at;
  for (let end = keys.length; end >= 3; end--) {
    const longest = 1.5 * Math.max(FAST_MS, Math.min(gapBefore(end - 1), gapBefore(end - 2)));
    if (gapBefore(end) <= longest) continue;
    let start = end - 1;
    while (gapBefore(start) <= longest) start--;
    if (verdict(keys.slice(start, end)) === "sure") return { start, end };
  }
  return null;
}
