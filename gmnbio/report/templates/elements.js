// Users' text reaches the page only as text nodes, through `make` and `textContent`.

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const range = (length) => Array.from({ length }, (_, i) => i);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick, properties) => make("button", { type: "button", onclick, ...properties }, text);

// A user's names keep their case, as does the q of a q-value.
const heading = ({ name, role }) => (/annotation|feature/.test(role) || /^[pq]-/.test(name) ? name : capital(name));

function written(value, { decimals, digits, name, role }) {
  if (value === null) return "\u2013";
  if (typeof value !== "number") return value;
  if (decimals) return value.toFixed(decimals);
  if (value === 0 && !role && /^[pq]-value/.test(name)) return "< 1e-300";
  // A rounded column keeps its trailing zeros, so that its numbers line up.
  if (digits <= 3 && Math.abs(value) >= 1e-3 && Math.abs(value) < 10 ** digits) return value.toPrecision(digits);
  if (Number.isInteger(value)) return String(value);
  // A Julian date differs from the next in its tenth digit.
  return Math.abs(value) < 1e-3 ? value.toExponential(1) : String(+value.toPrecision(Math.abs(value) < 1e3 ? 6 : 10));
}

function describe(list, pairs) {
  const entry = ([column, value]) => make("div", {}, make("dt", {}, heading(column)), make("dd", {}, written(value, column)));
  list.replaceChildren(...pairs.map(entry));
}
