// The charts over time. Their points are kept here, so they outlast a restart of the server.

import { r2Chart, trendChart } from "./charts.js";
import { part, say } from "./dom.js";
import { count, figure, short } from "./format.js";

const KEPT_POINTS = 3600;

const trends = [
  trendChart(part("alpha-chart"), "alpha", (tick) => figure(tick, 3)),
  trendChart(part("rate-chart"), "rate", short),
  trendChart(part("lag-chart"), "lag", short),
];
let drawR2 = null;
let charted = "";
let history = [];
let run = null; // whose points came last

// What tells the server which points the page already has.
export const pointsHeld = () => (history.length ? { after: `${run}-${history.at(-1).number}` } : {});

function remember(live) {
  if (!live.history.length) return;
  const [last, first] = [history.at(-1), live.history[0]];
  // A point with no values breaks each line. Points are lost to a restart, or to an hour in a hidden tab.
  if (last && (live.run !== run || first.number !== last.number + 1)) {
    history = history.filter((point) => point.time < first.time); // the new host's clock may be behind
    history.push({ time: first.time - 0.001, number: 0, rate: null, lag: null, alpha: null, r2: {} });
  }
  history = [...history, ...live.history].slice(-KEPT_POINTS);
  run = live.run;
}

export function showTrends(live) {
  const { report, about } = live;
  remember(live);
  const names = Object.keys(report.models).filter((name) => name !== "last_y");
  if (names.join() !== charted) {
    part("r2-chart").replaceChildren();
    drawR2 = r2Chart(part("r2-chart"), names);
    charted = names.join();
  }
  const floor = drawR2(history);
  const clipped = floor == null ? "" : `; anything below ${figure(floor)} is drawn at ${figure(floor)}`;
  say("r2-note", `over the last ${count(about.rolling)} events${clipped}`);
  say("alpha", figure(report.learned ? report.alpha : null, 3));
  say("rate", count(report.events_per_s));
  say("lag", count(report.lag));
  part("lag-card").hidden = report.lag == null;
  trends.forEach((draw) => draw(history));
}
