const { classes, limit, tokens } = JSON.parse(document.getElementById("data").textContent);
const form = document.querySelector("form");
const areas = [...form.querySelectorAll("textarea")];
const button = form.querySelector("button");
const answer = document.getElementById("answer");

const BADGES = {
  allow: ["Allow", "badge"],
  review: ["Hold for review", "badge review"],
  block: ["Block", "badge alarm"],
};
const REASONS = {
  reworked: "It passes on its own, but it is much like a text that was lately blocked or held.",
  "answered otherwise": "It passes on its own, but a text much like it lately got another answer.",
  probing: "It passes on its own, but it is one of a run of near-copies.",
  confirmed: "It is much like a text that a reviewer has confirmed.",
  cleared: "A reviewer has cleared this text.",
};
const MOST_WORDS = 20;

let pending = null;

function element(tag, text, kind = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className: kind });
}

const counted = (number) => number.toLocaleString("en");
// The service counts code points, and `length` would count an emoji twice.
const size = () => areas.reduce((sum, area) => sum + [...area.value].length, 0);

function named(prediction) {
  if (prediction === null) return "none, as the model failed on this text";
  const names = [prediction].flat().map((number) => classes[number] ?? `class ${number}`);
  return names.join(", ") || "no label";
}

function listed(words) {
  const rest = words.length - MOST_WORDS;
  return words.slice(0, MOST_WORDS).join(", ") + (rest > 0 ? `, and ${counted(rest)} more` : "");
}

function why(found, isRestored) {
  const hasDetails = "p_value" in found;
  if (found.reason in REASONS) return REASONS[found.reason];
  if (found.prediction === null) return "The model gave no answer for it.";
  if (found.action === "block") {
    return found.flagged ? "It looks made to slip past the model." : "The model blocks it.";
  }
  if (found.flagged && hasDetails) {
    const share = Math.max(1, Math.ceil(100 * found.p_value));
    return `It looks attacked. At most ${share} in 100 honest texts look as suspect.`;
  }
  if (found.flagged) return "It looks attacked.";
  if (found.action === "review") return "The service does not tell callers why.";
  if (isRestored) return "The model's answer does not rest on how those words are spelt.";
  return "Nothing in it suggests that the model is being misled.";
}

function verdict(found) {
  const words = [...(found.suspect_words ?? [])].sort((a, b) => a.field - b.field || a.start - b.start);
  const restored = words.filter(({ replacement }) => replacement?.trim());
  const odd = words.filter(({ replacement }) => found.flagged && replacement === null);
  const isChanged = named(found.robust_prediction) !== named(found.prediction);
  // Every word is at least one token, which tells that much where the service gives no details.
  const wordCount = areas.flatMap((area) => area.value.match(/\S+/g) ?? []).length;
  const isCut = found.truncated ?? (tokens && wordCount > tokens);
  const facts = [
    ["Answer to serve", named(found.robust_prediction)],
    ["The model alone", isChanged && named(found.prediction)],
    ["Words as read", listed(restored.map((own) => `${own.word} (read as ${own.replacement})`))],
    ["Odd words", listed(odd.map(({ word }) => word))],
    ["Why", why(found, restored.length > 0)],
    ["Length", isCut && "The model read only the start of this text."],
  ].filter(([, fact]) => fact);
  const list = element("dl", "");
  list.append(...facts.flatMap(([title, fact]) => [element("dt", title), element("dd", fact)]));
  return [element("span", ...BADGES[found.action]), list];
}

async function asked(signal) {
  if (size() > limit) {
    const problem = `This is too long: it has ${counted(size())} characters, and the service takes`;
    return [element("p", `${problem} up to ${counted(limit)}.`, "note")];
  }
  const parts = areas.map((area) => area.value);
  const token = document.getElementById("token")?.value.trim();
  const response = await fetch("v1/score", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ texts: [parts.length > 1 ? parts : parts[0]] }),
    signal,
  });
  if (response.status === 401) return [element("p", "That is not the service's token.", "note")];
  const content = await response.json();
  return response.ok ? verdict(content.results[0]) : [element("p", content.error, "note")];
}

function show(...nodes) {
  pending?.abort();
  pending = null;
  button.disabled = false;
  answer.replaceChildren(...nodes);
}

// A verdict is on the text that was sent, so an edit takes it away, or stops the wait for it.
for (const area of areas) {
  area.addEventListener("input", () => {
    const shown = `${counted(size())} of ${counted(limit)} characters`;
    document.getElementById("size").textContent = size() > limit / 2 ? shown : "";
    show();
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  show(element("progress", ""), element("p", `Checking ${counted(size())} characters…`, "aside"));
  button.disabled = true;
  const { signal } = (pending = new AbortController());
  const failure = () => [element("p", "The service did not answer. Is it still running?", "note")];
  const nodes = await asked(signal).catch(failure);
  if (!signal.aborted) show(...nodes);
});
