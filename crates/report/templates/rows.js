// Sorts and filters the table `#rows`, and opens a row's <template> beneath it.
const table = document.getElementById('rows'), body = table.tBodies[0], rows = [...body.rows];
const search = document.getElementById('search'), shown = document.getElementById('shown');
const opened = new Map();

function layOut() {
  const words = search.value.toLowerCase().split(/\s+/);
  let count = 0;
  for (const row of rows) {
    const text = (row.textContent + ' ' + (row.dataset.also || '')).toLowerCase();
    row.hidden = !words.every(word => text.includes(word));
    count += !row.hidden;
    body.append(row);
    const detail = opened.get(row);
    if (detail) { detail.hidden = row.hidden; body.append(detail); }
  }
  shown.textContent = `${count} of ${rows.length} rows`;
}

for (const heading of table.tHead.rows[0].cells) {
  heading.querySelector('button').onclick = () => {
    const sign = heading.ariaSort === 'ascending' ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? 'ascending' : 'descending';
    const isText = heading.classList.contains('text');
    const key = row => {
      const cell = row.cells[heading.cellIndex];
      return isText ? cell.textContent : parseFloat(cell.dataset.key ?? cell.textContent);
    };
    const isBlank = value => value === '' || Number.isNaN(value);
    rows.sort((first, second) => {
      const [a, b] = [key(first), key(second)];
      return isBlank(a) - isBlank(b) || sign * (isText ? a.localeCompare(b, 'en', { numeric: true }) : a - b) || 0;
    });
    layOut();
  };
}

for (const row of rows) {
  const button = row.querySelector('button');
  if (!button) continue;
  button.onclick = () => {
    if (opened.has(row)) {
      opened.get(row).remove();
      opened.delete(row);
    } else {
      const detail = document.createElement('tr'), cell = detail.insertCell();
      cell.colSpan = row.cells.length;
      cell.className = 'detail';
      cell.append(row.querySelector('template').content.cloneNode(true));
      opened.set(row, detail);
      row.after(detail);
    }
    button.ariaExpanded = opened.has(row);
  };
}
search.oninput = layOut;
layOut();
