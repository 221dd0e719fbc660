// "Is it good?": a verdict on the predictions that went out, beside the two guesses that need no model.

import { joined, part, say } from "./dom.js";
import { count, figure, percent, score, several } from "./format.js";

const FEWEST_SCORED = 30;
const WEAK_R2 = 0.05;
const LOPSIDED = 3; // RMSE over MAE, which is 1.25 for normal errors

function whyPoor({ served, learned, deviation, drifts }, rolling) {
  if (served.rmse > LOPSIDED * served.mae) return "A few huge errors outweigh the rest: look for wild values.";
  if (learned < 10 * Object.keys(deviation).length) return "It has had few events for so many terms.";
  if (served.r2_total > WEAK_R2 || (drifts && served.scored > rolling)) return "The data may have changed: check the feed.";
  return "The features may say little about the target.";
}

function judge({ report, about }) {
  const { served, models } = report;
  if (served.scored < FEWEST_SCORED) {
    return ["too early to say", "", `${several(served.scored, "prediction")} scored so far. Each is scored when its label comes.`];
  }
  if (served.rmse == null) return ["cannot be scored", "bad", "Recent errors are too large to add up: look for wild values."];
  if (served.r2 == null) {
    return ["constant target", "warn", `${about.target} has not varied lately, so R² is undefined. If it should vary, check the feed.`];
  }
  const cause = whyPoor(report, about.rolling);
  if (served.r2 < -WEAK_R2) return ["worse than the mean", "bad", `R² is ${score(served.r2)}, where the mean scores 0. ${cause}`];
  if (served.r2 < WEAK_R2) return ["about as good as the mean", "warn", `R² is ${score(served.r2)}. ${cause}`];
  const [naive, guess] = models.naive ? [models.naive, "the naive forecast"] : [models.last_y, "repeating the last target"];
  const both = `R² is ${score(served.r2)}, against ${score(naive.r2)} for ${guess}.`;
  return naive.r2 >= served.r2 ? ["no better than a naive guess", "warn", both] : ["beats the baselines", "good", both];
}

export function showQuality(live) {
  const [word, tone, grounds] = judge(live);
  const { served, alerts } = live.report;
  say("grade", word);
  say("grounds", grounds);
  part("grade").className = `word ${tone}`;
  const facts = [
    served.mae != null && `Off by ${figure(served.mae, 3)} on average over the last ${count(Math.min(served.scored, live.about.rolling))} labels`,
    served.coverage != null && `the ${percent(live.about.interval)} interval has held ${percent(served.coverage)}`,
    alerts?.active && `${several(alerts.active, "alert")} active`,
  ];
  say("errors", joined(facts, " · "));
}
