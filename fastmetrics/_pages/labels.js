// The table of labels, which can be sorted, filtered and paged. `labels` is set by page.html.
// Only one page of rows is ever in the document, so the number of labels hardly matters.
const ROWS_A_PAGE = 50;
const DECIMALS = 4;
const SMALL_ERROR = 1e-3; // A smaller error of regression is written with an exponent.
const LARGE_ERROR = 1e4; // A larger one needs no decimals.
// The accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. Other
// marks, such as Hindi's vowels and Japanese voicing, make a different word.
const ACCENTS = /[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\p{Cf}]/gu;
// These letters do not come apart into a plain letter and an accent.
const PLAIN_LETTERS = { Æ: "AE", Đ: "D", Ħ: "H", Ł: "L", Ø: "O", Œ: "OE", ẞ: "SS" };
const JOINED_LETTERS = new RegExp(`[${Object.keys(PLAIN_LETTERS).join("")}]`, "g");

const table = document.getElementById("labels");
const filter = document.getElementById("filter");
const leastSupport = document.getElementById("least-support"); // Some tables have none.
const previousButtons = document.querySelectorAll(".previous");
const nextButtons = document.querySelectorAll(".next");
const positions = document.querySelectorAll(".position");

const supports = labels.columns[labels.headings.indexOf("support")];
const order = labels.names.map((_, label) => label); // every label, as last sorted
let shown = order; // those that pass the filters
let first = 0; // the position in `shown` of the page's first row
let nameRanks; // made when the names are first sorted
let foldedNames; // made when the names are first filtered

function formatCount(number) {
  return number.toLocaleString("en");
}

function formatValue(value, isWhole) {
  if (Number.isNaN(value)) return "–";
  if (isWhole) return formatCount(value);
  const size = Math.abs(value);
  if (labels.has_units && size > 0 && size < SMALL_ERROR) return value.toExponential(DECIMALS - 1);
  return size < LARGE_ERROR ? value.toFixed(DECIMALS) : formatCount(Math.round(value));
}

// Return text without its case and accents, and with one plain space for any kind of space.
function fold(text) {
  return text
    .normalize("NFKD")
    .replace(ACCENTS, "")
    .toUpperCase()
    .replace(JOINED_LETTERS, (letter) => PLAIN_LETTERS[letter])
    .replace(/\s+/g, " ")
    .normalize("NFC");
}

// Return each name's rank in the order of the reader's language, with "label 2" before "label 10".
function rankNames() {
  const { compare } = new Intl.Collator(navigator.languages, { numeric: true });
  const sorted = labels.names.map((_, label) => label);
  sorted.sort((a, b) => compare(labels.names[a], labels.names[b]));
  const ranks = new Float64Array(sorted.length);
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
  Object.assign(row.insertCell(), { className: "name", textContent: labels.names[label] });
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
  const position = rows.length
    ? `${formatCount(first + 1)} to ${formatCount(end)} of ${formatCount(shown.length)}`
    : `No ${labels.noun} matches.`;
  const needsPagers = rows.length === 0 || order.length > ROWS_A_PAGE;
  for (const element of positions) element.parentNode.hidden = !needsPagers;
  for (const element of positions) element.textContent = position;
  for (const button of previousButtons) button.disabled = first === 0;
  for (const button of nextButtons) button.disabled = end >= shown.length;
}

// Move by `step` rows. A reader at the foot of the table is taken to the top of the new page.
function turnPage(step) {
  showPage(first + step);
  if (table.getBoundingClientRect().top < 0) filter.scrollIntoView();
}

function applyFilters() {
  const wanted = fold(filter.value).trim();
  const least = leastSupport?.valueAsNumber;
  shown = order;
  if (least) shown = shown.filter((label) => supports[label] >= least);
  if (wanted) {
    foldedNames ??= labels.names.map(fold);
    shown = shown.filter((label) => foldedNames[label].includes(wanted));
  }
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
  applyFilters();
}

function addHeading(name, column) {
  const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
  const button = heading.appendChild(document.createElement("button"));
  heading.scope = "col";
  if (column === 0) heading.className = "name";
  if (column > 0 && name === labels.sorted_by) {
    heading.setAttribute("aria-sort", labels.is_ascending ? "ascending" : "descending");
  }
  for (const part of name.split(/(?<=_)/)) button.append(document.createElement("wbr"), part);
  button.title = `Sort by ${name}`;
  button.onclick = () => sortBy(heading, sortKeys(column));
}

[labels.noun, ...labels.headings].forEach(addHeading);
filter.oninput = applyFilters;
if (leastSupport) leastSupport.oninput = applyFilters;
for (const button of previousButtons) button.onclick = () => turnPage(-ROWS_A_PAGE);
for (const button of nextButtons) button.onclick = () => turnPage(ROWS_A_PAGE);
showPage(0);
