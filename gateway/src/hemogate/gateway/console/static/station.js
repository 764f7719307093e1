// The alarm tone. It loops by itself, since a browser slows the timers of a tab that is not in front.

// The start of each pulse in seconds, its pitch in Hz, and the seconds until the burst repeats.
const BURSTS = {
  patient: { starts: [0, 0.2, 0.4, 0.85, 1.05, 1.9, 2.1, 2.3, 2.75, 2.95], pitch: 880, period: 6 },
  technical: { starts: [0, 0.35, 0.7], pitch: 523, period: 8 },
  test: { starts: [0, 0.25], pitch: 660, period: 0.5 },
};
const PULSE_SECONDS = 0.15;

const button = document.getElementById("sound");
const audio = new AudioContext();
let playing = { name: "", source: null };

function play(name, loop) {
  const { starts, pitch, period } = BURSTS[name];
  const buffer = audio.createBuffer(1, period * audio.sampleRate, audio.sampleRate);
  const samples = buffer.getChannelData(0);
  for (const start of starts) {
    for (let index = 0; index < PULSE_SECONDS * audio.sampleRate; index++) {
      const time = index / audio.sampleRate;
      const envelope = Math.min(1, time / 0.015, (PULSE_SECONDS - time) / 0.03);
      // Harmonics carry over a ward's noise, and help to find the screen.
      const wave = [1, 2, 3].reduce((sum, n) => sum + Math.sin(2 * Math.PI * n * pitch * time) / n, 0);
      samples[Math.floor(start * audio.sampleRate) + index] = 0.5 * envelope * wave;
    }
  }
  const source = new AudioBufferSourceNode(audio, { buffer, loop });
  source.connect(audio.destination);
  source.start();
  return source;
}

function update() {
  const muted = audio.state !== "running";
  // A station that has lost its gateway monitors no patient, so it sounds the technical alarm.
  const lost = document.body.classList.contains("offline") ? "technical" : "";
  const name = muted ? "" : document.querySelector("[data-tone]")?.dataset.tone || lost;
  button.classList.toggle("muted-by-browser", muted);
  button.textContent = muted ? "Sound is off: tap here" : "Sound is on. Test";
  if (name === playing.name) return;
  playing.source?.stop();
  playing = { name, source: name ? play(name, true) : null };
  button.dataset.playing = name;
}

// A browser allows sound only after a touch or a key. A locked page gets only keyup events.
for (const event of ["pointerup", "keydown", "keyup"]) document.addEventListener(event, () => audio.resume());
button.addEventListener("click", () => audio.resume().then(() => play("test", false)));
audio.addEventListener("statechange", update);
const observer = new MutationObserver(update);
observer.observe(document.getElementById("alarm-banner"), { childList: true });
observer.observe(document.body, { attributeFilter: ["class"] });
update();

// Enter in a name or a note must not acknowledge whichever alarm comes first.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("#answer input, #withdraw input")) event.preventDefault();
});

// The station acknowledges without loading a page, after which a browser might hold back the other lines' tone.
document.querySelector(".station #answer")?.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  event.preventDefault();
  event.stopPropagation();
  submitter.disabled = true;
  const request = { method: "POST", body: new URLSearchParams(new FormData(form)) };
  const response = await fetch(submitter.formAction, request).catch(() => null);
  if (response?.ok && new URL(response.url).pathname === location.pathname) return;
  submitter.disabled = false;
  if (!response) return;
  // The page that answers says why it was refused.
  form.action = submitter.formAction;
  form.submit();
});
