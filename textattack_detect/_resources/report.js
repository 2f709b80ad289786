// Texts reach the page only through textContent, so none can become markup.
const PAGE_SIZE = 20;
const CONTEXT = 70;
const LONG_TEXT = 500;
const BADGES = { missed: "Missed", alarm: "False alarm", caught: "Caught", passed: "Passed" };
const NOUNS = { all: "in all", alarm: "falsely flagged" };
const MARKS = ["", "changed", "suspect", "changed suspect"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const kindButtons = [...byId("kinds").children];
const tabs = [...document.querySelectorAll(".tab")];
const logButtons = [...document.querySelectorAll("#logs button")];
const count = (number) => number.toLocaleString("en");
// A multi-label head answers with a list.
const className = (answer) =>
  [answer].flat().map((number) => data.classes[number] ?? `class ${number}`).join(", ") || "no label";
const ORDERS = { mistakes: 0, most: 1, least: -1 };
// The browser keeps this with the page's place in its history, so Back shows the same examples.
const view = { log: 0, kind: "all", search: "", order: "mistakes", ...history.state };
let matches = [];

function element(tag, classes, text = "") {
  return Object.assign(document.createElement(tag), { className: classes, textContent: text });
}

const joined = (pieces) => pieces.map(([text]) => text).join("");

// A long text keeps its marked words and their surroundings.
function shortened(text, first, last) {
  const head = first && !last ? 0 : CONTEXT * (first ? 5 : 1);
  const tail = last ? 0 : CONTEXT;
  if (text.length < head + tail + CONTEXT) return [text];
  const start = text.slice(0, head).replace(/\s\S*$/, "");
  const end = text.slice(text.length - tail).replace(/^\S*\s/, "");
  return [start, element("span", "gap", " […] "), end];
}

function line(title, pieces, whole) {
  const body = element("dd", title.toLowerCase());
  pieces.forEach(([text, mark], place) => {
    if (mark) body.append(element("mark", MARKS[mark], text));
    else if (whole) body.append(text);
    else body.append(...shortened(text, place === 0, place === pieces.length - 1));
  });
  return [element("dt", "", title), body];
}

function example(item, whole) {
  const row = element("li", "");
  const facts = element("div", "facts");
  const each = item.each.map(([name, p]) => `${name} ${p.toFixed(3)}`).join(", ");
  facts.append(element("span", `badge ${item.kind}`, BADGES[item.kind]));
  facts.append(element("b", "", `suspicion p = ${item.p.toFixed(3)}`));
  let predicted = `predicted ${className(item.prediction)}`;
  if (item.lines.at(-1)[0] === "Repaired") {
    predicted += `, after repair ${className(item.repairedPrediction)}`;
  }
  facts.append(element("span", "", predicted));
  facts.append(element("b", "served", `served ${className(item.served)}`));
  if (item.corrected) facts.append(element("span", "mended", "corrected"));
  if (item.each.length > 1) facts.append(element("span", "", each));
  whole ||= joined(item.lines[0][1]).length < LONG_TEXT;
  if (!whole) {
    const button = element("button", "", "Whole text");
    button.addEventListener("click", () => row.replaceWith(example(item, true)));
    facts.append(button);
  }
  const lines = element("dl", "");
  lines.append(...item.lines.flatMap(([title, pieces]) => line(title, pieces, whole)));
  row.append(facts, lines);
  return row;
}

function showMore() {
  const list = byId("list");
  const next = matches.slice(list.children.length, list.children.length + PAGE_SIZE);
  const searching = view.search.trim() !== "";
  list.append(...next.map((item) => example(item, searching)));
  byId("more").hidden = list.children.length >= matches.length;
}

const totalOf = (log) => Object.values(log.counts).reduce((sum, number) => sum + number, 0);

function matching(log, kind) {
  const query = view.search.trim().toLowerCase();
  return log.items.filter((item) => {
    item.text ??= item.lines.map(([, pieces]) => joined(pieces)).join("\n").toLowerCase();
    const isOfKind = kind === "corrected" ? item.corrected : kind === "all" || item.kind === kind;
    return isOfKind && item.text.includes(query);
  });
}

// Without a search, the counts are of the whole log, of which the page may hold only a part.
function countOf(log, kind) {
  if (view.search.trim()) return count(matching(log, kind).length);
  return count({ all: totalOf(log), corrected: log.corrected, ...log.counts }[kind]);
}

function refresh() {
  const log = data.logs[view.log];
  const total = totalOf(log);
  matches = matching(log, view.kind);
  matches.sort((one, other) => ORDERS[view.order] * (one.p - other.p || other.score - one.score));
  for (const button of kindButtons) {
    button.setAttribute("aria-pressed", button.dataset.kind === view.kind);
    button.lastChild.textContent = countOf(log, button.dataset.kind);
  }
  logButtons.forEach((button, number) => {
    button.setAttribute("aria-pressed", number === view.log);
    button.lastChild.textContent = `${countOf(data.logs[number], view.kind)} ${NOUNS[view.kind] ?? view.kind}`;
  });
  document.querySelectorAll(".log").forEach((section, number) => {
    section.hidden = number !== view.log;
    tabs[number]?.setAttribute("aria-pressed", number === view.log);
  });
  let status = `${count(matches.length)} listed.`;
  if (log.items.length < total) {
    status += ` The page holds and searches a random ${count(log.items.length)} of the ${count(total)} texts;`;
    status += " evaluate --examples writes them all.";
  }
  byId("status").textContent = status;
  byId("list").replaceChildren();
  showMore();
}

function change(changes) {
  Object.assign(view, changes);
  refresh();
  history.replaceState(view, "");
}

tabs.forEach((tab, log) => tab.addEventListener("click", () => change({ log })));
logButtons.forEach((button, log) =>
  button.addEventListener("click", () => {
    // The sections above change their height with the log.
    const before = button.getBoundingClientRect().top;
    change({ log });
    scrollBy(0, button.getBoundingClientRect().top - before);
  }),
);
for (const link of document.querySelectorAll(".to-corrected")) {
  link.addEventListener("click", () => change({ kind: "corrected" }));
}
for (const button of kindButtons) {
  button.addEventListener("click", () => change({ kind: button.dataset.kind }));
}
for (const name of ["search", "order"]) {
  byId(name).value = view[name];
  byId(name).addEventListener(name === "search" ? "input" : "change", () => change({ [name]: byId(name).value }));
}
byId("more").addEventListener("click", showMore);
// The file may have been written again, with fewer logs.
if (view.log >= data.logs.length) view.log = 0;
refresh();
