// Numbers as text, and text as elements. Nothing here or elsewhere is parsed as HTML.

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function setTerms(list, terms) {
  const rows = Object.entries(terms).map(([term, value]) => {
    const row = document.createElement("div");
    row.append(element("dt", term), element("dd", value));
    return row;
  });
  list.replaceChildren(...rows);
}

export const sentence = (message) => `${message[0].toUpperCase()}${message.slice(1)}.`;

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const percent = (share, decimals) => `${Number((100 * share).toFixed(decimals))}%`;

/** A score of any scale, with enough digits to tell it from `other`. */
export function figure(value, other = value) {
  // All digits before the point are kept, so that 12345 is not shown as 12350.
  let digits = Math.abs(value) < 1e7 ? Math.max(4, Math.abs(value).toFixed().length) : 4;
  while (
    digits < 17 &&
    value !== other &&
    value.toPrecision(digits) === other.toPrecision(digits)
  ) {
    digits++;
  }
  const rounded = Number(value.toPrecision(digits));
  const extreme = rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7);
  return (extreme ? rounded.toExponential() : String(rounded)).replace(/^-/, "−");
}
