// "Is it healthy?": the status, its likely cause, and when the last event came.

import { joined, part, say } from "./dom.js";
import { age, clock, count } from "./format.js";

const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith("?") ? "" : ".");

export function showStatus(word, tone, cause) {
  say("status", word);
  say("cause", cause);
  part("status").className = `word ${tone}`;
}

function whyIdle({ report, last_event }) {
  if (report.partitions?.length === 0) return "This worker has no partition. The group may have more workers than partitions.";
  if (report.lag > 0) return "Kafka has records that cannot be read yet. A producer's transaction may be open.";
  if (report.lag === 0) return "Every record in Kafka has been read. If more are due, check the producers.";
  if (last_event.age == null) return "No event has been read yet. The input may be silent, or a first run may be compiling.";
  return "The input has gone quiet. If events are due, check what writes them.";
}

function explain(live) {
  const { status, detail, well, ready } = live.health;
  const word = (tone, cause = sentence(detail)) => [status, tone, cause];
  if (!live.report) return word(status === "starting" ? "warn" : "bad");
  if (status === "idle") return word("", whyIdle(live));
  if (status === "rejecting") {
    const reason = live.rejects.length ? ` The last: ${live.rejects[0].reason}` : "";
    // The status holds until a good event comes, though nothing is being rejected now.
    if (live.last_event.is_old) return ["idle after rejects", "warn", `Not ready until a good event comes, since the latest were all rejected.${reason}`];
    return word("bad", sentence(detail) + reason);
  }
  if (status === "disconnected") return word("bad", `${sentence(detail)} Check the brokers and the network. It keeps trying.`);
  if (status === "unlabelled") return word("warn", `${sentence(detail)} Check that labels are still sent as ${live.about.target}.`);
  return word(well ? "good" : ready ? "warn" : "bad");
}

function lastEvent({ age: seconds, is_old }) {
  if (seconds == null) return "No event since this run began";
  return is_old ? `Last event ${age(seconds)}, at ${clock(Date.now() / 1000 - seconds)}` : "Last event just now";
}

export function showHealth(live) {
  showStatus(...explain(live));
  const { report } = live;
  const facts = report && [
    lastEvent(live.last_event),
    `${count(report.events_per_s)} a second`,
    report.lag != null && `lag ${count(report.lag)}`,
    report.rejected && `${count(report.rejected)} of ${count(report.events)} rejected`,
    report.checkpoint_age_s != null && `saved ${age(report.checkpoint_age_s)}`,
  ];
  say("pace", joined(facts ?? [], " · "));
}
