"use strict";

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

// Say when a table goes on beyond its frame, since many systems hide their scroll bars.
for (const frame of document.querySelectorAll(".scroll")) {
  const sign = frame.previousElementSibling;
  const update = () => {
    const edge = frame.getBoundingClientRect().left + frame.clientWidth + 1;
    const headers = [...frame.querySelectorAll("thead th")];
    const count = headers.filter((header) => header.getBoundingClientRect().right > edge).length;
    const parts = [];
    if (count) parts.push(`${count} more column${count > 1 ? "s" : ""} \u2192`);
    if (frame.scrollHeight - frame.scrollTop > frame.clientHeight + 1) parts.push("rows \u2193");
    sign.hidden = frame.scrollWidth <= frame.clientWidth && frame.scrollHeight <= frame.clientHeight;
    sign.textContent = parts.length ? `Scroll: ${parts.join(", ")}` : "";
  };
  frame.addEventListener("scroll", update, { passive: true });
  new ResizeObserver(update).observe(frame);
}
