"use strict";
// Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999999"];
const SVG = "http://www.w3.org/2000/svg";

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent.namespaceURI === SVG;
  const element = inSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const short = (value) => String(Number(value.toPrecision(3)));

function axis(points, name) {
  const values = points.map((point) => point.values[name]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return { low, high, place: (point) => (high > low ? (point.values[name] - low) / (high - low) : 0.5) };
}

function plot(parent, points, x, y) {
  const [across, up] = [axis(points, x), axis(points, y)];
  const figure = add(parent, "figure", { class: "chart" });
  add(figure, "figcaption", {}, `${y} against ${x}`);
  const ends = (side, values) => {
    const labels = add(figure, "div", { class: side });
    values.forEach((value) => add(labels, "span", {}, short(value)));
  };
  ends("y", [up.high, up.low]);
  const svg = add(figure, "svg", { viewBox: "-4 -4 108 108", preserveAspectRatio: "none", role: "img" });
  for (const point of points) {
    const dot = add(svg, "path", { d: `M${100 * across.place(point)} ${100 - 100 * up.place(point)}h.001`, stroke: point.colour });
    add(dot, "title", {}, `${point.name}: ${x} ${short(point.values[x])}, ${y} ${short(point.values[y])}`);
  }
  ends("x", [across.low, across.high]);
}

for (const section of document.querySelectorAll("section")) {
  const rows = JSON.parse(section.dataset.points);
  const variants = [...new Set(rows.map(([, variant]) => variant))];
  const colour = (variant) => COLOURS[variants.indexOf(variant) % COLOURS.length];
  const points = rows.map(([model, variant, values]) => ({ name: `${model}, ${variant}`, colour: colour(variant), values }));
  for (const variant of variants) add(section.querySelector(".key"), "span", { style: `color: ${colour(variant)}` }, ` ● ${variant} `);

  const [select, plots] = [section.querySelector("select"), section.querySelector(".plots")];
  const draw = () => {
    plots.replaceChildren();
    for (const { value: x } of select.options) {
      const known = points.filter(({ values }) => x in values && select.value in values);
      if (x !== select.value && known.length) plot(plots, known, x, select.value);
    }
  };
  select.addEventListener("change", draw);
  draw();
}
