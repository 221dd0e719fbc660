// One key's forecast, with its band and its score.

import { forecastChart } from "./charts.js";
import { part, say } from "./dom.js";
import { figure, percent, score, several } from "./format.js";
import { ask } from "./server.js";

const draw = forecastChart(part("forecast-chart"));
let live = null;
let key = null;
let unknown = false; // the model lacks the key, so it is not asked for again until somebody does
let awaited = null; // the request whose answer will be shown

// The interval's, or else that between the outermost quantiles.
function bandOf({ low, high, q }) {
  if (low != null) return { low, high, name: `${percent(live.about.interval)} interval` };
  const levels = Object.keys(q ?? {}).sort((a, b) => a - b);
  if (levels.length < 2 || q[levels[0]] == null) return {};
  return { low: q[levels[0]], high: q[levels.at(-1)], name: `quantiles ${levels[0]} to ${levels.at(-1)}` };
}

function showSteps(lines) {
  const steps = lines.map((line) => ({ ...line, ...bandOf(line), label: String(line.time) }));
  const [{ label, y_pred, low, high, name }] = steps;
  const band = name ? `, likely between ${figure(low)} and ${figure(high)}` : "";
  const next = y_pred == null ? "too little history to forecast from" : `${figure(y_pred)}${band}`;
  say("forecast-next", `${key == null ? "Next" : `${key} next`} (${label}): ${next}. Future features count as missing.`);
  say("forecast-note", name ? `with its ${name}` : live.about.interval ? "" : "--interval adds a band");
  draw(steps);
}

function showScore({ key, level, scored, r2, naive_r2 }) {
  const scores = scored ? ` Its R² is ${score(r2)}, against ${score(naive_r2)} for the naive forecast, after ${several(scored, "scored event")}.` : "";
  say("key-score", `${key} has a level of ${figure(level)}.${scores}`);
}

async function update() {
  const named = key == null ? {} : { key };
  const request = Promise.all([live.steps ? ask("forecast", { ...named, steps: live.steps }) : {}, key == null ? {} : ask("model", named)]);
  awaited = request;
  const [lines, own] = await request;
  if (awaited !== request) return;
  awaited = null;
  unknown = own.status === 404;
  if (own.status === 200) showScore(own.body);
  else say("key-score", "");
  const found = lines.status === 200 && lines.body?.length > 0;
  part("forecast-chart").hidden = !found;
  if (found) return showSteps(lines.body);
  const stepless = live.report.time ? "the time's step is not known yet" : "the steps to come need --time";
  say("forecast-next", `No forecast: ${own.body?.error ?? lines.body?.error ?? (live.steps ? "the server gave none" : stepless)}.`);
}

export function lookUp(name) {
  part("key").value = key = name;
  update();
}

export function showForecast(given) {
  live = given;
  const { keys } = live.report;
  part("forecast-card").hidden = live.steps == null;
  part("forecast-card").classList.toggle("alone", !keys);
  part("keys-card").hidden = live.steps == null || !keys;
  part("lookup").hidden = !keys;
  if (live.steps == null || unknown || awaited) return;
  if (!keys) key = null;
  else if (key == null && !part("key").value && keys.worst.length) part("key").value = key = keys.worst[0].key;
  if (keys && key == null) say("forecast-next", "Give a key to see its forecast.");
  else update();
}

part("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  if (part("key").value) lookUp(part("key").value);
});
