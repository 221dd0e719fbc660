// The charts, on uPlot. Each function makes one, and returns the function that gives it its data.

import { clock, colourOf, figure, score, short } from "./format.js";

const LEAST_SECONDS = 10;
const FIRST_POINTS = 3;
const OUTLYING = 0.01; // the share of a scatter's values, at each end, that is left off if far from the rest

const style = (name, opacity = "") => () =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`) + opacity;
const tick = (value) => (Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 && value % 100 === 0 ? short(value) : figure(value, 6));
const ticksBy = (label) => (plot, ticks) => ticks.map(label);

function chart(box, height, { x, y, series, ...options }) {
  const font = "11px system-ui, sans-serif";
  const axis = { stroke: style("faint"), font, labelFont: font, labelSize: 16, ticks: { show: false } };
  const size = () => ({ width: box.clientWidth, height });
  const plot = new uPlot(
    {
      ...size(),
      padding: [8, 28, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: Boolean(x.time), range: x.range }, y: { range: y.range } },
      axes: [
        { ...axis, size: 24, space: 90, grid: { show: false }, ...x.axis },
        { ...axis, size: 58, space: 28, grid: { stroke: style("line"), width: 1 }, ...y.axis },
      ],
      series: [x.series ?? {}, ...series.map((one) => ({ width: 2, points: { show: false }, ...one }))],
      ...options,
    },
    [[], ...series.map(() => [])],
    box,
  );
  const watcher = new ResizeObserver(() => {
    if (!plot.root.isConnected) watcher.disconnect();
    else if (box.clientWidth) plot.setSize(size());
  });
  watcher.observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false));
  return plot;
}

const overTime = {
  time: true,
  range(plot, first, last) {
    const end = last ?? Date.now() / 1000;
    return [Math.min(first ?? end, end - LEAST_SECONDS), end];
  },
  axis: { values: ticksBy(clock) },
  series: { label: "time", value: (plot, time) => (time == null ? "now" : clock(time)) },
};

export function trendChart(box, key, label) {
  const range = (plot, low, high) => [0, high > 0 ? high * 1.15 : 1];
  const series = [{ stroke: style("sgd"), fill: style("sgd", "1f") }];
  const plot = chart(box, 110, { x: overTime, y: { range, axis: { values: ticksBy(label) } }, series });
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
  const y = { range, axis: { values: ticksBy((value) => figure(value, 4)) } };
  const cursor = { y: false, drag: { x: false, y: false } };
  const plot = chart(box, 200, { x: overTime, y, series, cursor, legend: { show: true } });
  return (history) => {
    points = history;
    const floor = floorOf(history, names);
    const lines = names.map((name) => history.map(({ r2 }) => (r2[name] == null ? null : Math.max(r2[name], floor))));
    plot.setData([history.map((point) => point.time), ...lines]);
    return history.some(({ r2 }) => names.some((name) => (r2[name] ?? 1) < floor)) ? floor : null;
  };
}

function padded(low, high) {
  const margin = (high - low) * 0.06 || Math.abs(high) * 0.1 || 1;
  return [low - margin, high + margin];
}

// Both axes have one range, so a perfect prediction lies on the diagonal. Gives the count of pairs outside it.
export function pairsChart(box) {
  let limits = [0, 1];
  const range = () => limits;
  const dots = { show: true, size: 5, width: 0, fill: style("sgd", "80") };
  const plot = chart(box, 230, {
    x: { range, axis: { label: "actual", space: 60, values: ticksBy(tick) } },
    y: { range, axis: { label: "predicted", size: 50, values: ticksBy(tick) } },
    series: [
      { stroke: style("faint"), width: 1, dash: [4, 4], spanGaps: true },
      { stroke: style("sgd"), paths: () => null, points: dots },
    ],
  });
  return (pairs) => {
    const values = pairs.flat().sort((a, b) => a - b);
    const skipped = Math.floor(values.length * OUTLYING);
    const [low, high] = [values[skipped], values.at(-1 - skipped)];
    const near = values.filter((value) => value >= 2 * low - high && value <= 2 * high - low);
    limits = near.length ? padded(near[0], near.at(-1)) : [0, 1];
    const inside = pairs.filter((pair) => pair.every((value) => value >= limits[0] && value <= limits[1]));
    inside.sort((a, b) => a[0] - b[0]);
    plot.setData([
      [limits[0], ...inside.map(([actual]) => actual), limits[1]],
      [limits[0], ...inside.map(() => null), limits[1]],
      [null, ...inside.map(([, predicted]) => predicted), null],
    ]);
    return pairs.length - inside.length;
  };
}

// Each step has a `label`, a `y_pred`, and perhaps the `low` and `high` of its band.
export function forecastChart(box) {
  let steps = [];
  const edge = { stroke: style("forecast", "40"), width: 1 };
  const whole = [1, 2, 3, 6, 12, 24, 48, 96, 200, 400];
  const space = () => 30 + 6.5 * (steps[0]?.label.length ?? 0);
  const plot = chart(box, 170, {
    x: { range: () => [-0.5, steps.length - 0.5], axis: { incrs: whole, space, values: ticksBy((i) => steps[i]?.label ?? "") } },
    y: { range: (plot, low, high) => padded(low ?? 0, high ?? 1), axis: { values: ticksBy(tick) } },
    series: [edge, edge, { stroke: style("forecast"), points: { size: 6, fill: style("forecast") } }],
    bands: [{ series: [1, 2], fill: style("forecast", "26") }],
  });
  return (given) => {
    steps = given;
    // The band reaches a little past both ends, so that even a single step has one.
    const places = [-0.15, ...steps.keys(), steps.length - 0.85];
    const band = (side) => [steps[0], ...steps, steps.at(-1)].map((step) => step?.[side] ?? null);
    plot.setData([places, band("high"), band("low"), [null, ...steps.map((step) => step.y_pred), null]]);
  };
}
