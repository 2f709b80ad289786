const classes = JSON.parse(document.getElementById("data").textContent);
const form = document.querySelector("form");
const button = form.querySelector("button");
const answer = document.getElementById("answer");

function element(tag, text, kind = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className: kind });
}

function named(prediction) {
  if (prediction === null) return "none, as the model failed on this text";
  const names = [prediction].flat().map((number) => classes[number] ?? `class ${number}`);
  return names.join(", ") || "no label";
}

function verdict(found) {
  const facts = [
    ["The model says", named(found.prediction)],
    ["Answer to serve", named(found.robust_prediction)],
  ];
  if ("p_value" in found && !found.blocked && !found.victim_error) {
    const share = `${(100 * found.p_value).toFixed(1)}%`;
    facts.push(["Suspicion", `${share} of clean texts look at least as suspect`]);
  }
  if (found.flagged && found.suspect_words?.length) {
    const words = found.suspect_words.map(
      ({ word, replacement }) => (replacement ? `${word} (read as ${replacement})` : word),
    );
    facts.push(["Suspect words", words.join(", ")]);
  }
  const list = element("dl", "");
  list.append(...facts.flatMap(([title, fact]) => [element("dt", title), element("dd", fact)]));
  const badge = found.flagged ? ["Flagged", "badge alarm"] : ["Not flagged", "badge"];
  return [element("span", ...badge), list];
}

async function asked() {
  const parts = [...form.querySelectorAll("textarea")].map((area) => area.value);
  const token = document.getElementById("token")?.value.trim();
  const response = await fetch("v1/score", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ texts: [parts.length > 1 ? parts : parts[0]] }),
  });
  if (response.status === 401) return [element("p", "That is not the service's token.", "note")];
  const content = await response.json();
  return response.ok ? verdict(content.results[0]) : [element("p", content.error, "note")];
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  answer.replaceChildren();
  const failure = () => [element("p", "The service did not answer. Is it still running?", "note")];
  answer.replaceChildren(...(await asked().catch(failure)));
  button.disabled = false;
});
