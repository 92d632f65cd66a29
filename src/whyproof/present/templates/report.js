"use strict";
const table = document.getElementById("rows");
const form = document.querySelector(".controls");
const { search, finding, code, prediction } = form.elements;
// Each row is a tbody: its line, then any detail. This list stays in worst-first order.
const rows = [...table.tBodies];
const collator = new Intl.Collator(undefined, { numeric: true });

const cellText = (row, column) => row.rows[0].querySelector(`[data-label="${column}"]`).textContent;
const isAmong = (menu, list) => !menu.value || list.split(",").includes(menu.value);
const thousands = (count) => count.toLocaleString("en");

// A label that is typed in full finds just that row. Anything else finds the labels that hold it.
function labelTest(typed) {
  const label = (row) => cellText(row, "Row").trim().toLowerCase();
  const isWhole = typed && rows.some((row) => label(row) === typed);
  return (row) => (isWhole ? label(row) === typed : label(row).includes(typed));
}

function filter() {
  const hasLabel = labelTest(search.value.trim().toLowerCase());
  for (const row of rows) {
    const hasPrediction = !prediction.value || cellText(row, "Prediction") === prediction.value;
    const hasFindings = isAmong(finding, row.dataset.findings) && isAmong(code, row.dataset.codes);
    row.hidden = !(hasLabel(row) && hasPrediction && hasFindings);
  }
  document.getElementById("shown").textContent = describeFilter();
}

// This is in the table's head, so that every printed page repeats it.
function describeFilter() {
  const chosen = (menu, name) => menu.value && name + menu.selectedOptions[0].textContent;
  const filters = [
    search.value.trim() && `row “${search.value.trim()}”`,
    chosen(finding, ""),
    chosen(code, ""),
    chosen(prediction, "prediction "),
  ].filter(Boolean);
  const count = rows.filter((row) => !row.hidden).length;
  const shown = `${thousands(count)} of ${thousands(rows.length)} listed rows`;
  if (!filters.length) return `${shown}.`;
  const unlisted = table.dataset.audited - rows.length;
  const others = ` Another ${thousands(unlisted)} were audited, but are not listed or searched here.`;
  return `Filtered to ${shown}: ${filters.join("; ")}.${unlisted ? others : ""}`;
}

function sortBy(header) {
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => {
    const cell = row.rows[0].cells[header.cellIndex];
    return cell.dataset.key ?? cell.textContent.trim();
  };
  const compare = (a, b) => (Number.isNaN(a - b) ? collator.compare(a, b) : a - b);
  table.append(...[...rows].sort((a, b) => compare(key(a), key(b)) * (ascending ? 1 : -1)));
}

function toggle(line) {
  const button = line.querySelector("button");
  button?.setAttribute("aria-expanded", String(line.parentElement.classList.toggle("opened")));
}

function showRowsOf(link) {
  search.value = finding.value = prediction.value = "";
  code.value = link.dataset.code;
  filter();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sorters th")) sortBy(target);
  else if (target.matches("[data-code]")) showRowsOf(target);
  else if (target.closest(".line")) toggle(target.closest(".line"));
});
table.tHead.addEventListener("keydown", ({ key, target }) => key === "Enter" && sortBy(target));
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
// After Back, a browser fills the controls in again without an event, around the time of pageshow.
window.addEventListener("pageshow", () => setTimeout(filter));
filter();
