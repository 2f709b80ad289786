"use strict";

// Say when a table goes on beyond its frame, since many systems hide their scroll bars.
for (const frame of document.querySelectorAll(".scroll")) {
  const sign = frame.previousElementSibling;
  const update = () => {
    const edge = frame.getBoundingClientRect().left + frame.clientWidth + 1;
    const headers = [...frame.querySelectorAll("thead tr:last-child th")];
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
