// Known images' scores as a histogram, with the threshold and a mark for each image.

import { figure } from "./text.js";

// Where the histogram's even bins start and end, in percent of the width.
const LEFT = 22;
const RIGHT = 95;
const EDGE = 1.5;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The scale is linear over the even bins and squeezed beyond them, so that any score fits. */
function scale(edges) {
  const [low, high] = [edges[1], edges.at(-2)];
  const slope = (RIGHT - LEFT) / (high - low || Math.abs(low) || 1);
  const squeeze = (distance, span) => span - span / (1 + (distance * slope) / span);
  return (score) => {
    if (score < low) return LEFT - squeeze(low - score, LEFT - EDGE);
    if (score > high) return RIGHT + squeeze(score - high, 100 - EDGE - RIGHT);
    return LEFT + (score - low) * slope;
  };
}

function bars({ edges, counts }, x, top, bottom) {
  const even = (RIGHT - LEFT) / (counts.length - 2);
  const widths = counts.map((_, bin) => Math.max(even, x(edges[bin + 1]) - x(edges[bin])));
  const densities = counts.map((count, bin) => count / widths[bin]);
  const highest = Math.max(...densities);
  const outlines = densities.map((density, bin) => {
    const start = bin === 0 ? x(edges[1]) - widths[0] : x(edges[bin]);
    return `M${start} 1v${-density / highest}h${widths[bin] - 0.25}V1z`;
  });
  return shape(
    "svg",
    {
      y: top,
      width: "100%",
      height: bottom - top,
      viewBox: "0 0 100 1",
      preserveAspectRatio: "none",
    },
    shape("path", { class: "bars", d: outlines.join("") }),
  );
}

function ticks(edges, x, y) {
  const [low, high] = [edges[1], edges.at(-2)];
  const rough = (high - low) / 4.9;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const values = [0, 1, 2, 3, 4].map((index) => (Math.ceil(low / step) + index) * step);
  return (high > low ? values.filter((value) => value <= high) : [low]).flatMap((value) => {
    const at = `${x(value)}%`;
    const anchor = x(value) > 93 ? "end" : "middle";
    const label = figure(value, high > low ? value + step : value);
    return [
      shape("line", { class: "baseline", x1: at, x2: at, y1: y, y2: y + 4 }),
      shape("text", { x: at, y: y + 17, "text-anchor": anchor }, label),
    ];
  });
}

function plot(histogram, threshold, x, top, bottom) {
  const at = `${x(threshold)}%`;
  return [
    shape("rect", { class: "rejected", y: top, width: at, height: bottom - top }),
    bars(histogram, x, top + 4, bottom),
    shape("line", { class: "baseline", x2: "100%", y1: bottom, y2: bottom }),
    shape("line", { class: "threshold", x1: at, x2: at, y1: top, y2: bottom }),
  ];
}

const mark = ({ score, decision }, x, y) =>
  shape("circle", { class: `mark ${decision}`, cx: `${x(score)}%`, cy: y, r: 5.5 });

export function overviewChart(histogram, threshold, verdicts) {
  const x = scale(histogram.edges);
  const [top, bottom] = [20, 140];
  const caption = `threshold ${figure(threshold)}`;
  const anchor = x(threshold) < 18 ? "start" : x(threshold) > 82 ? "end" : "middle";
  return shape(
    "svg",
    { height: 162, role: "img", "aria-label": `Histogram of known images' scores, ${caption}` },
    ...plot(histogram, threshold, x, top, bottom),
    shape(
      "text",
      { class: "caption", x: `${x(threshold)}%`, y: 13, "text-anchor": anchor },
      caption,
    ),
    ...ticks(histogram.edges, x, bottom),
    // Marks are spread over three rows, so that close scores do not hide each other.
    ...verdicts.map((verdict, index) => mark(verdict, x, bottom - 10 - 13 * (index % 3))),
  );
}

export function positionChart(histogram, verdict) {
  const x = scale(histogram.edges);
  return shape(
    "svg",
    { height: 42, "aria-hidden": true },
    ...plot(histogram, verdict.threshold, x, 0, 35),
    mark(verdict, x, 35),
  );
}
