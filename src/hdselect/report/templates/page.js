// The variable table. Only one page of rows is ever in the document, so 20,000 sort and filter at once.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("table-data").textContent);
const rows = data.names.map((_, row) => row);
const firstLaterRow = rows.length - data.laterRanks.length;
const ranks = rows.map((row) => String(row < firstLaterRow ? row + 1 : data.laterRanks[row - firstLaterRow]));
const columns = [ranks, data.names, ...data.columns.map((cells) => cells.split?.("|") ?? cells)];
const search = createSearch(data.names);
const searchFields = document.querySelectorAll("input[type=search]");
const describeRow = (row) => data.tooltipColumns
  .filter(([index]) => columns[index + 2][row])
  .map(([index, label]) => `${label}: ${columns[index + 2][row]}`);
const markPoints = data.positions ? createPointExplorer(data, describeRow) : null;
const selected = new Set(data.selected);
const printed = new Set(data.printed);
const headers = [...getElement("variables").tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });
// Sorts "<0.01" before "0.01", and ">0.99" after "0.99".
const BOUND_OFFSETS = { "<": -1e-9, ">": 1e-9 };
// The state of the controls and the table. It is saved in the history, so that they agree after Back.
const view = { search: "", onlySelected: false, column: 0, ascending: true, exactFirst: true, start: 0, ...history.state };
let order = sortRows();

function sortRows() {
  const cells = columns[view.column];
  const numbers = cells.map((cell) => Number(cell.replace(/^[≤<>]/, "")) + (BOUND_OFFSETS[cell[0]] ?? 0));
  const compare = view.column === 1 || numbers.some(Number.isNaN)
    ? (a, b) => collator.compare(cells[a], cells[b])
    : (a, b) => numbers[a] - numbers[b];
  // Empty cells go last either way, and ties keep their ranks.
  return [...rows].sort((a, b) => !cells[a] - !cells[b] || (view.ascending ? compare(a, b) : compare(b, a)));
}

// Return the rows that match the search, the closest matches first unless a column's order was chosen.
function filterRows() {
  const matchRanks = search(view.search);
  const candidates = order.filter((row) => !view.onlySelected || selected.has(row));
  if (!matchRanks) return candidates;
  const matches = candidates.filter((row) => matchRanks[row] < Infinity);
  return view.exactFirst ? matches.sort((a, b) => matchRanks[a] - matchRanks[b]) : matches;
}

// Show `view.search` in every search field, and its matches in the plot.
function renderSearch() {
  for (const field of searchFields) if (field.value !== view.search) field.value = view.search;
  const matchRanks = search(view.search);
  const matches = matchRanks && rows.filter((row) => matchRanks[row] < Infinity);
  markPoints?.(matches?.sort((a, b) => matchRanks[a] - matchRanks[b]));
}

function renderRows(page) {
  const body = document.createElement("tbody");
  for (const row of page) {
    const tableRow = body.appendChild(document.createElement("tr"));
    tableRow.classList.toggle("selected", selected.has(row));
    for (const cells of columns) {
      const cell = tableRow.insertCell();
      cell.textContent = cells[row];
      cell.classList.toggle("long", cells[row].length > data.wrappedWidth);
    }
  }
  getElement("variables").tBodies[0].replaceWith(body);
}

function renderTable() {
  const matches = filterRows();
  if (view.start >= matches.length) view.start = 0;
  const page = matches.slice(view.start, view.start + data.pageSize);
  renderRows(page);
  const [first, last, total] = [view.start + 1, view.start + page.length, matches.length].map((n) => n.toLocaleString("en"));
  getElement("count").textContent = page.length ? `${first} to ${last} of ${total}` : "No match";
  getElement("previous").disabled = view.start === 0;
  getElement("next").disabled = view.start + data.pageSize >= matches.length;
  headers.forEach((header) => header.removeAttribute("aria-sort"));
  headers[view.column].setAttribute("aria-sort", view.ascending ? "ascending" : "descending");
}

// Update `view` with the fields that `getChanges` returns whenever `event` fires.
function bindControl(element, event, getChanges) {
  element.addEventListener(event, () => {
    const changes = getChanges();
    Object.assign(view, { start: 0 }, changes);
    if ("column" in changes) order = sortRows();
    if ("search" in changes) renderSearch();
    renderTable();
    try {
      history.replaceState(view, "");
    } catch {
      // A notebook's frame has no history.
    }
  });
}

headers.forEach((header, column) =>
  bindControl(header, "click", () => ({ column, ascending: column !== view.column || !view.ascending, exactFirst: false })));
searchFields.forEach((field) => bindControl(field, "input", () => ({ search: field.value, exactFirst: true })));
bindControl(getElement("only-selected"), "change", () => ({ onlySelected: getElement("only-selected").checked }));
bindControl(getElement("previous"), "click", () => ({ start: view.start - data.pageSize }));
bindControl(getElement("next"), "click", () => ({ start: view.start + data.pageSize }));
addEventListener("beforeprint", () => renderRows(order.filter((row) => printed.has(row))));
addEventListener("afterprint", renderTable);
getElement("only-selected").checked = view.onlySelected;
getElement("controls").hidden = false;
renderSearch();
renderTable();
