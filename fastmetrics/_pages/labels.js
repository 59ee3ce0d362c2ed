// Only one page of rows is ever in the document, so the number of labels hardly matters.
const ROWS_A_PAGE = 50;
const table = document.getElementById("labels");
const [filter, previous, next, position] = ["filter", "previous", "next", "position"].map(
  (id) => document.getElementById(id),
);
const folded = labels.names.map((name) => name.toLowerCase());
const count = (number) => number.toLocaleString("en");
let order = labels.names.map((_, label) => label);
let shown = order;
let first = 0;
let nameRanks;

// Names sort as people expect, with "label 2" before "label 10".
function rankNames() {
  const keys = folded.map((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, "0")));
  const ranks = new Float64Array(keys.length);
  [...order]
    .sort((a, b) => (keys[a] < keys[b] ? -1 : keys[a] > keys[b] ? 1 : 0))
    .forEach((label, rank) => (ranks[label] = rank));
  return ranks;
}

function format(value, isWhole) {
  if (Number.isNaN(value)) return "–";
  return isWhole ? count(value) : value.toFixed(4);
}

function draw() {
  const rows = shown.slice(first, first + ROWS_A_PAGE).map((label) => {
    const row = document.createElement("tr");
    row.insertCell().textContent = labels.names[label];
    labels.columns.forEach((values, column) => {
      row.insertCell().textContent = format(values[label], labels.whole[column]);
    });
    return row;
  });
  table.tBodies[0].replaceChildren(...rows);
  position.textContent = rows.length
    ? `${count(first + 1)} to ${count(first + rows.length)} of ${count(shown.length)}`
    : "No label matches.";
  previous.disabled = first === 0;
  next.disabled = first + rows.length >= shown.length;
}

function applyFilter() {
  const wanted = filter.value.trim().toLowerCase();
  shown = order.filter((label) => folded[label].includes(wanted));
  first = 0;
  draw();
}

function sortBy(heading, values) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  // An undefined value comes last, whichever way the column is sorted.
  order.sort((a, b) => {
    const [left, right] = [values[a], values[b]];
    return Number.isNaN(left) - Number.isNaN(right) || sign * (left - right) || 0;
  });
  applyFilter();
}

["label", ...labels.headings].forEach((name, column) => {
  const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
  const button = heading.appendChild(document.createElement("button"));
  heading.scope = "col";
  button.textContent = name;
  button.onclick = () =>
    sortBy(heading, column ? labels.columns[column - 1] : (nameRanks ??= rankNames()));
});
filter.oninput = applyFilter;
previous.onclick = () => ((first -= ROWS_A_PAGE), draw());
next.onclick = () => ((first += ROWS_A_PAGE), draw());
draw();
