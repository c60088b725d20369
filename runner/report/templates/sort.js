
for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.tabIndex = 0;
  heading.onkeydown = (event) => event.key === "Enter" && heading.click();
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const text = (row) => row.cells[heading.cellIndex].firstChild?.textContent ?? "";
    const byText = (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true });
    const byNumber = (a, b) => {
      const [x, y] = [a, b].map((row) => parseFloat(text(row)));
      return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
    };
    body.append(...[...body.rows].sort(heading.classList.contains("number") ? byNumber : byText));
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  };
}
