// Numbers and times as text.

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

export const percent = (share) => `${figure(100 * share, 3)}%`;
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const several = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function age(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

// The refit goes by the name of what it solves.
export const colourOf = (model) => (["sgd", "river", "last_y", "naive", "forecast", "group"].includes(model) ? model : "refit");
