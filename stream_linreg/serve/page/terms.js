// The terms by effect: |coefficient| × the deviation of the input, which no choice of units changes.

import { coloured, element, fill, joined, modelName, part, row, say } from "./dom.js";
import { count, figure } from "./format.js";

const SHOWN = 100;

function fitsOf({ models, group, deviation }) {
  const own = Object.entries(models).map(([name, model]) => ({ name, model, deviation }));
  const shared = group ? [{ name: "group", model: group.models[group.best], deviation: group.deviation }] : [];
  // Maps, since a term may be named "constructor".
  const mapped = (values) => new Map(Object.entries(values));
  return [...own, ...shared]
    .filter(({ model }) => model.coef)
    .map(({ name, model, deviation }) => ({ name, intercept: model.intercept, coef: mapped(model.coef), deviation: mapped(deviation) }));
}

function ranked(fits, judged) {
  const terms = [...new Set(fits.flatMap((fit) => [...fit.coef.keys()]))].map((name) => {
    const size = Math.abs(judged.coef.get(name) ?? 0);
    return { name, size, effect: judged.deviation.has(name) ? size * judged.deviation.get(name) : null };
  });
  return terms.sort((a, b) => (b.effect ?? 0) - (a.effect ?? 0) || b.size - a.size);
}

function bar(model, share) {
  const made = coloured(element("div"), model);
  made.style.width = `${(100 * share).toFixed(1)}%`;
  return element("td", made, "bars");
}

export function showTerms({ report, about, serving }) {
  const fits = fitsOf(report);
  const judged = fits.find((fit) => fit.name === serving) ?? fits[0];
  const terms = ranked(fits, judged);
  const wanted = part("filter").value;
  const matching = terms.filter(({ name }) => name.toLowerCase().includes(wanted.toLowerCase()));
  const rows = matching.slice(0, SHOWN).map(({ name, effect }) => {
    const weights = fits.map((fit) => figure(fit.coef.get(name)));
    return row("td", [element("bdi", name), bar(judged.name, effect / (terms[0].effect || 1)), figure(effect, 3), ...weights]);
  });
  const blank = (tag) => element(tag, [], "bars");
  const intercept = row("td", [element("i", "intercept"), blank("td"), "", ...fits.map((fit) => figure(fit.intercept))]);
  fill("coefficients", [row("th", ["", blank("th"), "Effect", ...fits.map((fit) => modelName(fit.name))]), ...rows, ...(wanted ? [] : [intercept])]);

  const share = matching.length > SHOWN ? `the ${SHOWN} of most effect, of ${count(matching.length)}` : "";
  say("coef-note", wanted && !matching.length ? `no term has “${wanted}” in its name` : share);
  const units = report.keys ? "each key's scale" : about.logarithm ? `log ${about.target}` : about.target;
  const notes = [
    `Effect is how far a term typically moves ${judged.name}'s prediction, in units of ${units}: |coefficient| × its input's deviation.`,
    report.levels?.unlisted && `${count(report.levels.unlisted)} more levels are at model?term=NAME.`,
  ];
  say("terms-note", joined(notes, " "));
}
