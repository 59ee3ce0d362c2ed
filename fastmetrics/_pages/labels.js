// The table of labels, which can be sorted, filtered and paged. `labels` is set by page.html.
// Only one page of rows is ever in the document, so the number of labels hardly matters.
const ROWS_A_PAGE = 50;
const DECIMALS = 4;
const PADDED_DIGITS = 20;

const table = document.getElementById("labels");
const filter = document.getElementById("filter");
const previous = document.getElementById("previous");
const next = document.getElementById("next");
const position = document.getElementById("position");

const lowerCaseNames = labels.names.map((name) => name.toLowerCase());
const order = labels.names.map((_, label) => label); // every label, as last sorted
let shown = order; // those that pass the filter
let first = 0; // the position in `shown` of the page's first row
let nameRanks; // made when the names are first sorted

function formatCount(number) {
  return number.toLocaleString("en");
}

function formatValue(value, isWhole) {
  if (Number.isNaN(value)) return "–";
  return isWhole ? formatCount(value) : value.toFixed(DECIMALS);
}

function compareText(left, right) {
  if (left === right) return 0;
  return left < right ? -1 : 1;
}

// Return each name's rank in the order that people expect, with "label 2" before "label 10".
function rankNames() {
  const pad = (digits) => digits.padStart(PADDED_DIGITS, "0");
  const keys = lowerCaseNames.map((name) => name.replace(/\d+/g, pad));
  const sorted = [...order].sort((a, b) => compareText(keys[a], keys[b]));
  const ranks = new Float64Array(keys.length);
  sorted.forEach((label, rank) => {
    ranks[label] = rank;
  });
  return ranks;
}

// Return the numbers by which a column of the table is sorted. Column 0 holds the names.
function sortKeys(column) {
  if (column > 0) return labels.columns[column - 1];
  nameRanks ??= rankNames();
  return nameRanks;
}

function makeRow(label) {
  const row = document.createElement("tr");
  row.insertCell().textContent = labels.names[label];
  labels.columns.forEach((values, column) => {
    row.insertCell().textContent = formatValue(values[label], labels.whole[column]);
  });
  return row;
}

// Show the page of rows that begins at position `start` of `shown`.
function showPage(start) {
  first = start;
  const rows = shown.slice(first, first + ROWS_A_PAGE).map(makeRow);
  const end = first + rows.length;
  table.tBodies[0].replaceChildren(...rows);
  position.textContent = rows.length
    ? `${formatCount(first + 1)} to ${formatCount(end)} of ${formatCount(shown.length)}`
    : "No label matches.";
  previous.disabled = first === 0;
  next.disabled = end >= shown.length;
}

function applyFilter() {
  const wanted = filter.value.trim().toLowerCase();
  shown = order.filter((label) => lowerCaseNames[label].includes(wanted));
  showPage(0);
}

// Sort by `values`, ascending unless the column under `heading` already is.
function sortBy(heading, values) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  order.sort((a, b) => {
    const left = values[a];
    const right = values[b];
    if (left === right) return 0;
    // An undefined value comes last, whichever way the column is sorted.
    if (Number.isNaN(left) || Number.isNaN(right)) return Number.isNaN(left) - Number.isNaN(right);
    return sign * (left - right);
  });
  applyFilter();
}

function addHeading(name, column) {
  const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
  const button = heading.appendChild(document.createElement("button"));
  heading.scope = "col";
  button.textContent = name;
  button.onclick = () => sortBy(heading, sortKeys(column));
}

["label", ...labels.headings].forEach(addHeading);
filter.oninput = applyFilter;
previous.onclick = () => showPage(first - ROWS_A_PAGE);
next.onclick = () => showPage(first + ROWS_A_PAGE);
showPage(0);
