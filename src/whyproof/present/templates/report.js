"use strict";
const table = document.getElementById("rows");
const search = document.getElementById("search");
const finding = document.getElementById("finding");
// Each row is a tbody: its line, then its detail. This list stays in worst-first order.
const rows = [...table.tBodies];
const collator = new Intl.Collator(undefined, { numeric: true });

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.rows[0].querySelectorAll(".name")].map((cell) => cell.textContent).join(" ");
    const hasFinding = !finding.value || row.dataset.findings.split(" ").includes(finding.value);
    row.hidden = !(hasFinding && words.every((word) => text.toLowerCase().includes(word)));
  }
  const count = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${count} of ${rows.length} shown`;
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
  const detail = line.nextElementSibling;
  detail.hidden = !detail.hidden;
  line.querySelector("button").setAttribute("aria-expanded", String(!detail.hidden));
}

table.addEventListener("click", ({ target }) => {
  if (target.closest("thead th")) sortBy(target.closest("th"));
  else if (target.closest(".line")) toggle(target.closest(".line"));
});
search.addEventListener("input", filter);
finding.addEventListener("change", filter);
filter();
