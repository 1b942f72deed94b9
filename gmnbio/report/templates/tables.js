// A table of any length, shown a page at a time. Its downloads hold every row that passes the filter.

const PAGE_ROWS = 10;
const natural = new Intl.Collator("en", { numeric: true }).compare;

// `pick(row)` answers a press on a row's first cell. Returns a function that shows one more column.
function showTable(holder, table, { pick, sortBy }) {
  const columns = table.columns.filter((column) => column.role !== "place");
  const name = holder.dataset.name;
  let [order, rows, first, sorted, falling, extra] = [range(table.length), null, 0, null, false, null];

  function sort(column) {
    [sorted, falling] = [column, column === sorted && !falling];
    const { values, digits, groups } = column;
    const isMissing = digits ? (row) => Number.isNaN(values[row]) : (row) => !values[row];
    const compare = digits || groups ? (a, b) => values[a] - values[b] : (a, b) => natural(values[a], values[b]);
    const known = order.filter((row) => !isMissing(row)).sort(falling ? (a, b) => compare(b, a) : compare);
    order = known.concat(order.filter(isMissing));
    narrow();
  }

  function narrow() {
    const wanted = filter.value.trim().toLowerCase();
    const worded = columns.filter((column) => !column.digits);
    const holds = (row) => worded.some((column) => column.at(row)?.toLowerCase().includes(wanted));
    rows = wanted ? order.filter(holds) : order;
    turn(0);
  }

  function turn(to) {
    first = to;
    const shown = columns.filter((column) => column.shown || column === extra);
    const align = (column) => ({ className: column.digits ? "" : "text" });
    const top = (column) => {
      const ariaSort = column === sorted ? (falling ? "descending" : "ascending") : null;
      const press = () => {
        sort(column);
        head.querySelector("[aria-sort] button").focus();
      };
      return make("th", { ...align(column), scope: "col", ariaSort }, button(heading(column), press));
    };
    const cell = (row) => (column, place) => {
      const text = written(column.at(row), column);
      const element = make("td", align(column), place ? text : button(text, () => pick(row)));
      element.dataset.label = heading(column);
      return element;
    };
    const page = rows.slice(first, first + PAGE_ROWS);
    head.replaceChildren(make("tr", {}, ...shown.map(top)));
    body.replaceChildren(...page.map((row) => make("tr", {}, ...shown.map(cell(row)))));
    status.textContent = page.length
      ? `Rows ${counted(first + 1)} to ${counted(first + page.length)} of ${counted(rows.length)}`
      : "No row matches";
    // Not `disabled`, which would take the keyboard's focus away on the last page.
    back.ariaDisabled = first === 0;
    on.ariaDisabled = first + PAGE_ROWS >= rows.length;
  }

  function* lines() {
    yield columns.map((column) => column.name);
    for (const row of rows) yield columns.map((column) => column.at(row));
  }

  const offer = (text, ending, convert) =>
    button(text, async () => save(await convert(lines()), `${name}.${ending}`), { ariaLabel: `Download ${name} as ${text}` });
  const step = (by) => (event) => event.target.ariaDisabled === "true" || turn(first + by);
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: `Filter ${name}`, oninput: narrow });
  const [head, body, status] = [make("thead"), make("tbody"), make("span", { role: "status" })];
  const [back, on] = [button("Previous", step(-PAGE_ROWS)), button("Next", step(PAGE_ROWS))];
  const offers = [offer("CSV", "csv", asCsv), ...(table.length < SHEET_ROWS ? [offer("Excel", "xlsx", asWorkbook)] : [])];
  holder.append(
    make("div", { className: "bar" }, filter, make("span", { className: "downloads" }, ...offers)),
    make("table", { className: "sortable" }, head, body),
    make("div", { className: "bar" }, status, make("span", { className: "downloads" }, back, on)),
  );
  sortBy ? sort(sortBy) : narrow();
  return (wanted) => {
    extra = columns.find((column) => column.name === wanted?.name && column.role === wanted.role);
    turn(first);
  };
}
