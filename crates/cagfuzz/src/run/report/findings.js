// Cards are made a page at a time, so that 10,000 findings open as quickly as ten.
// Names reach the page through textContent alone.
"use strict";
const PAGE = 24;
const STANDING = ["confirmed", "no verdict", "doubted"];
const RANKS = {
  // The first found are the easiest, and would flatter the run. The golden ratio spreads seeds evenly.
  mixed: (finding) => 4 * finding.adversarial + STANDING.indexOf(finding.witness) + (((finding.seed + 1) * 0.6180339887) % 1),
  found: () => 0,
  alike: (finding) => -finding.similarity,
  unlike: (finding) => finding.similarity,
};
const findings = JSON.parse(document.getElementById("data").textContent);
const [cards, more, shown, order] = ["cards", "more", "shown", "order"].map((id) => document.getElementById(id));
const filters = [...document.querySelectorAll("#filters select[name]")];
const choices = new Map();
let matching = findings;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const valueOf = (finding, filter) => (filter.dataset.column ? (finding.columns[filter.dataset.column] ?? "") : finding[filter.name]);

function card(finding) {
  const named = (name, share) => (share === null ? name : `${name} (${(100 * share).toFixed(0)}%)`);
  const others = finding.others.length ? `; other models: ${finding.others.join(", ")}` : "";
  const verdict = `${named(finding.label, finding.before)} → ${named(finding.predicted, finding.after)}${others}`;
  const link = element("a", { href: `findings/${finding.file}`, textContent: `seed ${finding.seed}` });
  const severity = finding.severity === null ? "" : ` at severity ${finding.severity}`;
  const facts = `, ${finding.generator}${severity}, similarity ${finding.similarity.toFixed(3)}, L2\u00a0${finding.l2.toFixed(2)}`;
  const mark = element("input", { type: "checkbox", checked: finding.marked, onchange: () => (finding.marked = mark.checked) });
  const standing = `${finding.adversarial ? "Adversarial. " : ""}Witness: ${finding.witness}. `;
  return element(
    "article",
    {},
    element("img", { src: finding.picture, alt: `seed, mutant and difference: ${verdict}` }),
    element("p", { className: "verdict", textContent: verdict }),
    element("p", { textContent: finding.recipe }),
    element("p", { className: "source", textContent: finding.source }),
    element("p", { className: "muted" }, link, facts),
    element("p", {}, standing, element("label", {}, mark, " no longer shows its label")),
  );
}

function showMore() {
  cards.append(...matching.slice(cards.childElementCount, cards.childElementCount + PAGE).map(card));
  more.hidden = cards.childElementCount >= matching.length;
  shown.textContent = `Showing ${cards.childElementCount} of ${matching.length}.`;
}

function refresh() {
  const wanted = (filter, finding) => filter.selectedIndex === 0 || choices.get(filter)[filter.selectedIndex - 1] === valueOf(finding, filter);
  matching = findings.filter((finding) => filters.every((filter) => wanted(filter, finding)));
  const rank = RANKS[order.value];
  matching.sort((a, b) => rank(a) - rank(b));
  cards.replaceChildren();
  showMore();
}

for (const filter of filters) {
  const counts = new Map();
  for (const finding of findings) counts.set(valueOf(finding, filter), (counts.get(valueOf(finding, filter)) ?? 0) + 1);
  const values = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  choices.set(filter, values);
  filter.append(new Option("all"), ...values.map((value) => new Option(`${value} (${counts.get(value)})`)));
}
document.getElementById("filters").addEventListener("change", refresh);
more.addEventListener("click", showMore);
document.getElementById("save").addEventListener("click", (event) => {
  const lines = findings.filter((finding) => finding.marked).map((finding) => `${finding.file}\n`);
  event.target.href = `data:text/plain,${encodeURIComponent(lines.sort().join(""))}`;
});
refresh();
