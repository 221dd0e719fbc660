// The tables and lists: models, keys, alerts, rejects and the group's workers.

import { element, fill, keyButton, modelName, part, row, say } from "./dom.js";
import { clock, count, figure, score, several } from "./format.js";

function showModels({ models, blend }) {
  const saved = (cell) => (blend ? [] : [cell]); // a forecast is scored a horizon ahead instead
  const rows = Object.entries(models).map(([name, model]) =>
    row("td", [modelName(name), score(model.r2), ...saved(score(model.r2_frozen)), figure(model.rmse), figure(model.mae)]),
  );
  fill("models", [row("th", ["", "R²", ...saved("Saved R²"), "RMSE", "MAE"]), ...rows]);
  const ofForecast = "The forecast is what goes out. naive repeats the last known target, or that of a season ago.";
  say("scores-note", blend ? ofForecast : "Saved R² is what a copy of the model scores on the events after it. last_y repeats the last target.");
}

function showKeys({ time, keys }) {
  const rows = (keys?.worst ?? []).map((key) => row("td", [keyButton(key.key), score(key.r2), score(key.naive_r2), figure(key.rmse)]));
  fill("keys", [row("th", ["", "R²", "Naive R²", "RMSE"]), ...rows]);
  const seasons = time?.seasons.length ? `, seasons ${time.seasons.join(" and ")}` : "";
  say("clock", time?.step && `Time is at ${time.now}: step ${time.step}, horizon ${time.horizon}${seasons}.`);
}

function showAlerts({ alerts, keys }) {
  part("alerts-card").hidden = !alerts;
  if (!alerts) return;
  const keyed = (cell) => (keys ? [cell] : []);
  const rows = alerts.recent.map(({ event, key, y, y_pred, z }) =>
    row("td", [count(event), ...keyed(key == null ? "–" : keyButton(key)), figure(y), figure(y_pred), figure(z, 3)]),
  );
  fill("alerts", rows.length ? [row("th", ["Event", ...keyed("Key"), "Actual", "Predicted", "z"]), ...rows] : []);
  say("alerts-note", alerts.count ? `${count(alerts.count)} in all, ${count(alerts.active)} active; z is the error over its usual size` : "none so far");
}

function showRejects(rejects) {
  const items = rejects.map(({ time, at, reason, original, bytes_cut }) => {
    const place = `at ${at}, ${clock(time)}${bytes_cut ? `; its last ${several(bytes_cut, "byte")} not shown` : ""}`;
    return element("li", [reason, element("code", original), element("small", place)]);
  });
  fill("rejects", items);
  part("rejects-card").hidden = !items.length;
}

function showGroup({ worker, partitions, group }) {
  part("group-card").hidden = !group;
  if (!group) return;
  const rows = Object.entries(group.workers).map(([name, { left, learned, rows_in_group }]) =>
    row("td", [element("bdi", name), name === worker ? "this one" : left ? "left" : "present", count(learned), count(rows_in_group)]),
  );
  fill("workers", [row("th", ["Worker", "", "Learned", "Rows in the fit"]), ...rows]);
  say(
    "group",
    `The group has learned ${several(group.learned, "event")}, and its predictions score R² ${score(group.served.r2)}. ` +
      `The other scores here are those of ${worker}, which reads ${several(partitions.length, "partition")}.`,
  );
}

export function showTables({ report, rejects }) {
  [showModels, showKeys, showAlerts, showGroup].forEach((show) => show(report));
  showRejects(rejects);
}
