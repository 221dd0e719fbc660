// Numbers and elements. Text only ever enters the page as text nodes.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const minus = (text) => text.replaceAll("-", "−");

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
export const short = (value) => (value == null ? "–" : compact.format(value));

export function figure(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e7)) return minus(value.toExponential(2).replace("e+", "e"));
  return minus(String(Number(value.toPrecision(digits))));
}

export const score = (value) => (value != null && value > -100 ? minus(value.toFixed(3)) : figure(value, 3));

export function age(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

// The refit goes by the name of what it solves.
export const colourOf = (model) => (["sgd", "river", "last_y", "naive", "forecast", "group"].includes(model) ? model : "refit");

export function element(tag, children = [], className = "") {
  const made = document.createElement(tag);
  made.append(...[children].flat());
  if (className) made.className = className;
  return made;
}

export function coloured(made, model) {
  made.style.setProperty("--colour", `var(--${colourOf(model)})`);
  return made;
}
