// Numbers as text, and as small charts.

import {element, svgElement} from "./dom.js";

const CHART = {leastSeconds: 30, width: 100, height: 24};

export const isKnown = figure => typeof figure === "number";
export const plural = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

export function countText(count) {
  return count.toLocaleString("en", {maximumFractionDigits: count < 10 ? 1 : 0});
}

export function durationText(seconds) {
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// A series is a list of {at, value}. An unknown value leaves a gap in the line.
export function seriesOf(history, group, name, figure) {
  return history.map(sample => ({at: sample.at, value: sample[group][name]?.[figure]}));
}

export function chart(series, leastTop) {
  const top = Math.max(leastTop, ...series.map(point => point.value ?? 0));
  const seconds = Math.max(CHART.leastSeconds, series.at(-1)?.at - series[0]?.at);
  const steps = series.map(({at, value}, place) => {
    if (!isKnown(value)) return "";
    const x = CHART.width * (1 - (series.at(-1).at - at) / seconds);
    const y = 1 + (CHART.height - 2) * (1 - value / top);
    return `${isKnown(series[place - 1]?.value) ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`;
  });
  const svg = svgElement("svg", {viewBox: `0 0 ${CHART.width} ${CHART.height}`, preserveAspectRatio: "none",
                                 "aria-hidden": true});
  svg.append(svgElement("path", {d: steps.join("")}));
  return svg;
}

export function figure(label, value, describe, drawing) {
  return element("div", "figure", element("span", "label", label),
                 element("span", "value", isKnown(value) ? describe(value) : "unknown"), drawing);
}

export function rateFigure(label, history, group, name) {
  const totals = seriesOf(history, group, name, "records");
  const rates = totals.slice(1).map(({at, value}, before) => {
    const rate = (value - totals[before].value) / (at - totals[before].at);
    return {at, value: Number.isFinite(rate) ? rate : null};
  });
  return figure(label, rates.at(-1)?.value, rate => `${countText(rate)}/s`, chart(rates, 1));
}
