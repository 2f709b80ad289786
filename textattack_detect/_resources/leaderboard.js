// A first click puts the highest number, or the first name, on top. Empty cells stay last.
for (const header of document.querySelectorAll("thead th")) {
  header.querySelector("button").addEventListener("click", () => {
    const numeric = !header.classList.contains("text");
    const before = header.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : numeric;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");

    const body = header.closest("table").tBodies[0];
    const cell = (row) => row.cells[header.cellIndex];
    const empty = (row) => Number(cell(row).textContent === "");
    const order = (one, other) =>
      numeric
        ? cell(one).dataset.value - cell(other).dataset.value
        : cell(one).textContent.localeCompare(cell(other).textContent);
    const rows = [...body.rows];
    rows.sort((one, other) => empty(one) - empty(other) || (descending ? -1 : 1) * order(one, other));
    body.append(...rows);
  });
}
