// The report's counts, each with what it means.

import { element, fill } from "./dom.js";
import { age, count } from "./format.js";

export function showCounts({ report, last_event }) {
  const { labels, keys, levels, time } = report;
  // The model has no clock but its events, so on a quiet stream nothing expires.
  const asOf = last_event.is_old ? `; as of the last event${last_event.age == null ? "" : `, ${age(last_event.age)}`}, since none expires until another comes` : "";
  const counts = [
    ["events", report.events, "read from the input"],
    ["learned", report.learned, "events that taught the model"],
    ["unlabelled", report.unlabelled, "events that came without one"],
    ["rejected", report.rejected, "events that could not be used"],
    ["drifts", report.drifts, "times that the error rose sharply and stayed up"],
    ["wild", report.wild, "events with a value far beyond all others, which the refit leaves out"],
    ["waiting", labels?.waiting, `events whose label is still to come${asOf}`],
    ["early", labels?.early, `labels whose event is still to come${asOf}`],
    ["joined", labels?.joined, "labels that met their event"],
    ["expired", labels?.expired, "events whose label never came"],
    ["orphans", labels?.orphans, "labels whose event never came"],
    ["duplicates", labels?.duplicates, "events or labels that came again"],
    ["keys", keys?.held, "entities, each with its own history"],
    ["keys evicted", keys?.evicted || null, "the longest unseen, to make room"],
    ["out of order", time?.late || null, "events too late for a full forecast"],
    ["levels", levels?.held, "category values, each with a weight"],
    ["levels evicted", levels?.evicted || null, "the longest unseen, to make room"],
  ];
  const tile = ([name, value, meaning]) =>
    element("div", [element("dt", [element("b", count(value)), ` ${name}`]), element("dd", element("small", meaning))]);
  fill("counts", counts.filter(([, value]) => value != null).map(tile));
}
