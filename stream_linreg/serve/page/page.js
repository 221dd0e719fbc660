// Asks for /live once a second while the page is in view, and hands the answer to each card.

import { pairsChart } from "./charts.js";
import { showCounts } from "./counts.js";
import { element, fill, joined, part, say } from "./dom.js";
import { lookUp, showForecast } from "./forecast.js";
import { clock, count, several } from "./format.js";
import { showHealth, showStatus } from "./health.js";
import { showQuality } from "./quality.js";
import { ask } from "./server.js";
import { showTables } from "./tables.js";
import { showTerms } from "./terms.js";
import { pointsHeld, showTrends } from "./trends.js";

const POLL_MS = 1000;
const LOGIN_MS = 600000;

const drawPairs = pairsChart(part("pairs-chart"));
let latest = null;
let heardAt = null;
let lost = false;

function streamModel({ about, report, serving }) {
  if (about.serve === "group") return serving;
  if (about.serve) return { sgd: "sgd", refit: about.refit, best: "the best model" }[about.serve];
  return report.unlabelled && !report.labels ? "sgd (the best model if unlabelled)" : "sgd";
}

function showHeader(live) {
  const { about, report, serving } = live;
  say("about", joined([`predicts ${about.target}`, about.frozen && "frozen: learns nothing"], " · "));
  say("answering", serving && `Stream: ${report.blend ? serving : streamModel(live)} · /predict: ${serving}`);
  const warnings = [...report.warnings, ...(report.group?.warnings ?? [])];
  fill("warnings", warnings.map((warning) => element("li", warning)));
  part("warnings").hidden = !warnings.length;
}

function showPairs({ pairs }) {
  const outside = drawPairs(pairs);
  const held = pairs.length ? `the last ${several(pairs.length, "label")}` : "no label yet";
  say("pairs-note", outside ? `${held}, ${count(outside)} off the chart` : held);
}

// A server that has come back may have a new token. The request must then outlast the browser's login prompt.
async function askLive() {
  if (lost && !(await ask("healthz")).status) return { status: 0 };
  return ask("live", pointsHeld(), lost ? LOGIN_MS : undefined);
}

function showRefusal(status, body) {
  if (status === 401) showStatus("wrong token", "bad", "The server refused the token. It may have restarted with a new one.");
  else if (status) showStatus(`refused with HTTP ${status}`, "bad", body?.error ?? "A proxy may be answering in the server's place.");
  else showStatus("no answer from the server", "bad", "It has stopped, or cannot be reached. This page keeps asking.");
  say("pace", heardAt && `The figures here are from ${clock(heardAt)}`);
  part("login").hidden = status !== 401;
}

// False if there is no use in asking again.
async function refresh() {
  const { status, body } = await askLive();
  lost = status !== 200 || !body;
  document.body.classList.toggle("stale", lost || !body.report);
  if (lost) showRefusal(status, body);
  else showHealth(body);
  if (!lost && body.report) {
    [latest, heardAt] = [body, Date.now() / 1000];
    for (const show of [showHeader, showQuality, showPairs, showTrends, showForecast, showTerms, showTables, showCounts]) show(body);
  }
  return status !== 401;
}

async function poll() {
  let again = true;
  try {
    if (!document.hidden) again = await refresh();
  } finally {
    if (again) setTimeout(poll, POLL_MS);
  }
}

part("filter").addEventListener("input", () => latest && showTerms(latest));
for (const id of ["keys", "alerts"]) {
  part(id).addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    lookUp(button.textContent);
    part("forecast-card").scrollIntoView({ block: "nearest" });
  });
}
poll();
