// What every page uses. The data reaches the document only as text nodes, never as markup.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const MAIN = document.querySelector("main");
const PALETTE = ["#2f6fdb", "#e8772e", "#1fa37a", "#9560d0", "#7d8696", "#d9486f", "#1ea3c4",
                 "#b99512", "#8a5a3c", "#6aa028"];

/** `kind` is a tag with classes, as in "p.note". Children are nodes, text, lists, or nothing. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

function card(title, note, ...content) {
  return element("section.card", element("h3", title), note ? element("p.note", note) : null,
                 content);
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** A column has a `title`, `cell(row)`, and may be a `number` or have a `key(row)` to sort by. */
function table(columns, rows) {
  const kindOf = (tag, column) => (column.number ? `${tag}.number` : tag);
  const lines = new Map(rows.map((row) => [
    row, element("tr", columns.map((column) => element(kindOf("td", column), column.cell(row)))),
  ]));
  const body = element("tbody", [...lines.values()]);
  const heads = columns.map((column) => {
    if (!column.key) return element(kindOf("th", column), column.title);
    const button = element("button", column.title);
    const head = element(kindOf("th", column), button);
    button.addEventListener("click", () => {
      const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      for (const row of sortedBy(rows, column.key, sign)) body.append(lines.get(row));
    });
    return head;
  });
  const node = element("div.scroll", element("table", element("thead", element("tr", heads)), body));
  return Object.assign(node, { lines });
}

/** Rows that lack the value come last in either direction. */
function sortedBy(rows, key, sign) {
  const lacks = (row) => (key(row) ?? null) === null;
  const order = (a, b) => (key(a) > key(b)) - (key(a) < key(b));
  return [...rows].sort((a, b) => lacks(a) - lacks(b) || sign * order(a, b));
}

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = themeColour("--faint");
Chart.defaults.borderColor = themeColour("--rule");
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.plugins.legend.labels.boxWidth = 12;

const undrawn = [];

/** The place for a chart. drawPlots fills it, once it is in the document and has a size. */
function plot(label, config) {
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", label);
  undrawn.push(() => new Chart(canvas, config));
  return element("div.plot", canvas);
}

function drawPlots() {
  return undrawn.splice(0).map((draw) => draw());
}

function axis(title, more = {}) {
  return { title: { display: Boolean(title), text: title }, ...more };
}

/** Round numbers from `min` to `max`: evenly spaced in a narrow range, and else by decade. */
function roundTicks(min, max) {
  const within = (ticks) =>
    ticks.map((tick) => Number(tick.toPrecision(6))).filter((tick) => tick >= min && tick <= max);
  if (max < 4 * min) {
    const unit = 10 ** Math.floor(Math.log10((max - min) / 4));
    const step = unit * [5, 2, 1].find((times) => 3.5 * times * unit <= max - min);
    return within(Array.from({ length: 12 }, (_, i) => (Math.floor(min / step) + i) * step));
  }
  const first = Math.floor(Math.log10(min));
  const decades = Array.from({ length: Math.log10(max) - first + 1 }, (_, i) => 10 ** (first + i));
  const ticksAt = (mantissas) => within(decades.flatMap((each) => mantissas.map((m) => m * each)));
  return [[1], [1, 2, 5]].map(ticksAt).find((ticks) => ticks.length >= 4) ??
    ticksAt([1, 1.5, 2, 3, 5, 7]);
}

/** A logarithmic axis around those of `values` that are positive. */
function logAxis(title, values, margin = 1.05) {
  const known = values.filter((value) => value > 0);
  const min = known.reduce((a, b) => Math.min(a, b), known[0] ?? 1) / margin;
  const max = known.reduce((a, b) => Math.max(a, b), known[0] ?? 1) * margin;
  return axis(title, {
    type: "logarithmic",
    min,
    max,
    afterBuildTicks: (scale) => { scale.ticks = roundTicks(min, max).map((value) => ({ value })); },
    ticks: { callback: String },
  });
}
