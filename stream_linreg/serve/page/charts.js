// Line charts over time, on uPlot.

import { colourOf, score } from "./format.js";

const style = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
const LEAST_SECONDS = 10;
const FIRST_POINTS = 3;

function chart(box, series, range, label, legend) {
  const axis = {
    stroke: style("faint"),
    font: "11px system-ui, sans-serif",
    grid: { stroke: style("line"), width: 1 },
    ticks: { show: false },
  };
  const size = () => ({ width: box.clientWidth, height: legend ? 240 : 120 });
  const options = {
    ...size(),
    padding: [8, 24, 0, 0],
    legend: { show: legend },
    cursor: { show: legend, y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: (plot, first, last) => [Math.min(first, last - LEAST_SECONDS), last] },
      y: { range },
    },
    axes: [
      { ...axis, size: 24, space: 90, grid: { show: false }, values: (plot, ticks) => ticks.map(clock) },
      { ...axis, size: 58, space: 26, values: (plot, ticks) => ticks.map(label) },
    ],
    series: [
      { label: "time", value: (plot, time) => (time == null ? "now" : clock(time)) },
      ...series.map((one) => ({ width: 2, points: { show: false }, ...one })),
    ],
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], box);
  new ResizeObserver(() => box.clientWidth && plot.setSize(size())).observe(box);
  return plot;
}

export function trendChart(box, key, label) {
  const range = (plot, low, high) => [0, high > 0 ? high * 1.15 : 1];
  const series = { stroke: style("sgd"), fill: "#3b82f61f" };
  const plot = chart(box, [series], range, label, false);
  return (history) => plot.setData([history.map((point) => point.time), history.map((point) => point[key])]);
}

// R² has no lower bound. A diverged model, or the first seconds of a run, must not flatten all the rest.
function floorOf(history, names) {
  const settled = history.length > 3 * FIRST_POINTS ? history.filter(({ number }) => number > FIRST_POINTS) : history;
  const lowest = (some) => Math.min(1, ...settled.flatMap(({ r2 }) => some.map((name) => r2[name] ?? 1)));
  const bottom = lowest(names.filter((name) => name !== "river")) < 0 ? -1 : 0;
  return Math.max(Math.floor(lowest(names) * 20) / 20, bottom);
}

export function r2Chart(box, names) {
  let points = [];
  const series = names.map((name) => ({
    label: name,
    width: name === "sgd" ? 3.5 : 1.75, // drawn first, it still shows under a line that agrees with it
    stroke: style(colourOf(name)),
    value: (plot, drawn, line, index) => score(points.at(index ?? -1)?.r2[name]),
  }));
  const range = (plot, low, high) => {
    if (low == null) return [0, 1];
    const margin = Math.max((high - low) * 0.06, 0.002);
    return [low - margin, high + margin];
  };
  const plot = chart(box, series, range, (tick) => score(tick).replace(/\.?0+$/, ""), true);
  return (history) => {
    points = history;
    const floor = floorOf(history, names);
    const lines = names.map((name) => history.map(({ r2 }) => (r2[name] == null ? null : Math.max(r2[name], floor))));
    plot.setData([history.map((point) => point.time), ...lines]);
    return history.some(({ r2 }) => names.some((name) => (r2[name] ?? 1) < floor)) ? floor : null;
  };
}
