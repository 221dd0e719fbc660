// Asks for /live once a second while the page is in view, and shows the answer.

import { r2Chart, trendChart } from "./charts.js";
import { age, coloured, count, element, figure, score, short } from "./format.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10000;
const KEPT_POINTS = 3600;
const SHOWN_COEFFICIENTS = 100;

const part = (id) => document.getElementById(id);
const row = (tag, cells) => element("tr", cells.map((cell) => (cell.tagName === "TD" ? cell : element(tag, cell))));
const modelName = (name) => coloured(element("span", name, "model"), name);

const trends = [
  trendChart(part("alpha-chart"), "alpha", (tick) => figure(tick, 3)),
  trendChart(part("rate-chart"), "rate", short),
  trendChart(part("lag-chart"), "lag", short),
];
let drawR2 = null;
let charted = "";
let latest = null;
let history = [];

// Leaves a part alone while its content is the same, so that its text can be selected.
function fill(id, children) {
  const box = part(id);
  const same = box.childNodes.length === children.length && children.every((child, i) => child.isEqualNode(box.childNodes[i]));
  if (!same) box.replaceChildren(...children);
}

function showStatus(text, tone) {
  Object.assign(part("status"), { textContent: text, className: tone });
}

function showHealth({ status, detail, well, ready }) {
  if (well) showStatus(status, status === "idle" ? "" : "good");
  else showStatus(`${status}: ${detail}`, ready || status === "starting" ? "warn" : "bad");
}

function showHeader({ about, serving }) {
  const notes = [`predicting ${about.target}`, serving && `serving ${serving}`, about.frozen && "frozen: learns nothing"];
  part("about").textContent = notes.filter(Boolean).join(" · ");
}

function showCounts(report) {
  const tiles = [
    ["Events", count(report.events)],
    ["Learned", count(report.learned)],
    ["Unlabelled", count(report.unlabelled)],
    ["Rejected", count(report.rejected)],
    ["Drifts", count(report.drifts)],
    ["Wild", count(report.wild)],
  ];
  if (report.keys) tiles.push(["Keys", count(report.keys.held)]);
  if (report.keys?.evicted) tiles.push(["Keys evicted", count(report.keys.evicted)]);
  if (report.time?.late) tiles.push(["Out of order", count(report.time.late)]);
  if (report.levels) tiles.push(["Levels", count(report.levels.held)]);
  if (report.levels?.evicted) tiles.push(["Evicted", count(report.levels.evicted)]);
  if (report.checkpoint_age_s != null) tiles.push(["Checkpoint", age(report.checkpoint_age_s)]);
  fill("counts", tiles.map(([name, value]) => element("div", [element("dt", name), element("dd", value)])));
  const warnings = [...report.warnings, ...(report.group?.warnings ?? [])];
  fill("warnings", warnings.map((warning) => element("li", warning)));
  part("warnings").hidden = !warnings.length;
  const labels = Object.entries(report.labels ?? {}).map(([name, value]) => `${count(value)} ${name}`);
  Object.assign(part("labels"), { textContent: `Late labels: ${labels.join(", ")}.`, hidden: !labels.length });
}

function showGroup({ worker, partitions, group }) {
  part("group").hidden = !group;
  if (!group) return;
  const present = Object.values(group.workers).filter((one) => !one.left).length;
  part("group").textContent =
    `These scores are worker ${worker}'s (partitions: ${partitions.length}). Its group (workers: ${present}) has ` +
    `learned ${count(group.learned)} events, and their SGD models together score R² ${score(group.models.sgd.r2)}.`;
}

function showModels({ models, blend }) {
  const saved = (cell) => (blend ? [] : [cell]); // a forecast is scored a horizon ahead instead
  const rows = Object.entries(models).map(([name, model]) =>
    row("td", [modelName(name), score(model.r2), ...saved(score(model.r2_frozen)), figure(model.rmse), figure(model.mae)]),
  );
  fill("models", [row("th", ["", "R²", ...saved("Saved R²"), "RMSE", "MAE"]), ...rows]);
  part("scores-note").hidden = Boolean(blend);
}

function showForecast({ blend, time, keys }) {
  const seasons = time?.seasons.length ? `, seasons ${time.seasons.join(" and ")}` : "";
  const clock = time?.step ? ` Time is at ${time.now}: step ${time.step}, horizon ${time.horizon}${seasons}.` : "";
  const note = `The forecast is what goes out. naive repeats the last known target, or that of a season ago.${clock}`;
  Object.assign(part("clock"), { textContent: note, hidden: !blend });
  const rows = (keys?.worst ?? []).map((key) =>
    row("td", [element("bdi", key.key), count(key.scored), score(key.r2), score(key.naive_r2), figure(key.rmse), figure(key.naive_rmse)]),
  );
  fill("keys", [row("th", ["", "Scored", "R²", "Naive R²", "RMSE", "Naive RMSE"]), ...rows]);
  part("keys-card").hidden = !rows.length;
}

function showCharts({ report, about }) {
  const names = Object.keys(report.models).filter((name) => name !== "last_y");
  if (names.join() !== charted) {
    part("r2-chart").replaceChildren();
    drawR2 = r2Chart(part("r2-chart"), names);
    charted = names.join();
  }
  const floor = drawR2(history);
  const clipped = floor == null ? "" : `; anything below ${figure(floor)} is drawn at ${figure(floor)}`;
  part("r2-note").textContent = `over the last ${count(about.rolling)} events${clipped}`;
  part("alpha").textContent = figure(report.alpha, 3);
  part("rate").textContent = count(report.events_per_s);
  part("lag").textContent = count(report.lag);
  part("lag-card").hidden = report.lag == null;
  trends.forEach((draw) => draw(history));
}

function bar(model, value, largest) {
  const made = coloured(element("div"), model);
  const half = (50 * Math.abs(value ?? 0)) / (largest || 1);
  made.style.width = `${half}%`;
  made.style.marginLeft = `${value < 0 ? 50 - half : 50}%`;
  return made;
}

function showCoefficients({ models, group, levels, keys }) {
  const fits = Object.entries(group ? { ...models, group: group.models[group.best] } : models)
    .filter(([, model]) => model.coef)
    .map(([name, model]) => ({ name, intercept: model.intercept, coef: new Map(Object.entries(model.coef)) }));
  const size = (name) => Math.max(...fits.map((fit) => Math.abs(fit.coef.get(name) ?? 0)));
  const all = [...new Set(fits.flatMap((fit) => [...fit.coef.keys()]))];
  const wanted = part("filter").value.toLowerCase();
  const matching = all.filter((name) => name.toLowerCase().includes(wanted));
  const many = matching.length > SHOWN_COEFFICIENTS;
  const shown = many ? matching.sort((a, b) => size(b) - size(a)).slice(0, SHOWN_COEFFICIENTS) : matching;
  const largest = Math.max(...shown.map(size));
  const rows = shown.map((name) => {
    const bars = fits.map((fit) => bar(fit.name, fit.coef.get(name), largest));
    const label = Object.assign(element("td", element("bdi", name)), { title: name });
    return row("td", [label, ...fits.map((fit) => figure(fit.coef.get(name))), element("td", bars, "bars")]);
  });
  fill("coefficients", [
    row("th", ["", ...fits.map((fit) => modelName(fit.name)), ""]),
    row("td", [element("i", "intercept"), ...fits.map((fit) => figure(fit.intercept)), ""]),
    ...rows,
  ]);
  const share = many ? `the ${SHOWN_COEFFICIENTS} largest of ${count(matching.length)}, ` : "";
  const unlisted = levels?.unlisted ? `; ${count(levels.unlisted)} more levels are at model?term=NAME` : "";
  part("coef-note").textContent = `${share}${keys ? "shared by all keys, in units of each one's scale" : "in the input's units"}${unlisted}`;
}

function showRejects(rejects) {
  const items = rejects.map(({ time, at, reason, original }) => {
    const place = `at ${at}, ${new Date(time * 1000).toLocaleTimeString("en-GB")}`;
    return element("li", [element("small", place), reason, element("code", original)]);
  });
  fill("rejects", items);
  part("rejects-note").textContent = items.length ? "" : "none since this run began";
}

async function ask() {
  // Built from its parts, since fetch refuses an address that inherits a user name.
  const address = new URL("live", location.origin + location.pathname);
  if (history.length) address.searchParams.set("after", `${latest.run}-${history.at(-1).number}`);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function refresh() {
  const answer = await ask().catch(() => null);
  document.body.classList.toggle("stale", !answer?.report);
  if (!answer) return showStatus("no answer from the server", "bad");
  showHealth(answer.health);
  if (!answer.report) return; // the daemon is still opening
  history = [...(answer.run === latest?.run ? history : []), ...answer.history].slice(-KEPT_POINTS);
  latest = answer;
  showHeader(answer);
  showCounts(answer.report);
  showModels(answer.report);
  showForecast(answer.report);
  showGroup(answer.report);
  showCharts(answer);
  showCoefficients(answer.report);
  showRejects(answer.rejects);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

part("filter").addEventListener("input", () => latest && showCoefficients(latest.report));
poll();
