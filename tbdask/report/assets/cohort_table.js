// The table of scans. All rows are sorted and filtered as data; only one page of them is ever laid out.

const PAGE_ROWS = 100;

const hasLostLung = (row) => Boolean(row.lungs?.some((lung) => !lung || lung.lost));
const isFlagged = (row) => row.flags.length > 0 || hasLostLung(row);
const searchable = (text) => text.normalize().toLowerCase();

function urgency(row) {
  if (row.status === "failed") return 0;
  if (isFlagged(row) || row.unusual) return 1;
  return row.status === "done" ? 3 : 2;
}

function finding(key, name) {
  const place = cohort.measures.findIndex((measure) => measure.key === key);
  const { trivial } = cohort.measures[place];
  return { key, name, kind: "finding", holds: (row) => Boolean(row.lungs?.some((lung) => lung?.values[place] >= trivial)) };
}

function makeFilters() {
  const status = (key) => ({ key, name: key, kind: "status", holds: (row) => row.status === key });
  const flagged = { key: "flagged", name: "flagged", kind: "status", holds: isFlagged };
  const unusual = { key: "unusual", name: "unlike training", kind: "status", holds: (row) => Boolean(row.unusual) };
  const occurs = ({ holds }) => rows.some(holds);
  const rare = ["waiting", "missing"].map(status).filter(occurs);
  const findings = [
    finding("involved", "1% or more involved"),
    finding("cavities", "with a cavity"),
    finding("effusion", "with an effusion"),
    finding("calcification", "with calcification"),
    { key: "lost", name: "with lost lung", kind: "finding", holds: hasLostLung },
  ];
  const states = [status("done"), status("failed"), ...rare, flagged, ...[unusual].filter(occurs)];
  return [...states, ...(rows.some((row) => row.lungs) ? findings : [])];
}

// A column has a `name`, a `cell` for each row, and a `key` to sort by: text, a number, or null for no value.

function thumbnailCell({ thumbnail, href }) {
  const picture = thumbnail && html("img", { src: thumbnail, alt: "" });
  const linked = picture && href ? html("a", { href, tabindex: -1, "aria-hidden": true }, picture) : picture;
  return html("td", { class: "thumbnail" }, linked);
}

function nameCell(row) {
  const message = row.message ? html("p", { class: row.status === "failed" ? "failed" : "muted" }, row.message) : null;
  const flags = row.flags.length ? html("p", { class: "flag" }, row.flags.join("; ")) : null;
  const unusual = row.unusual ? html("p", { class: "flag" }, `Unlike the training scans: ${row.unusual}`) : null;
  return html("td", { class: "text name" }, scanName(row), message, flags, unusual);
}

function patientCell({ patient }) {
  if (!courses.has(patient)) return html("td", { class: "text words" }, patient || "–");
  const button = html("button", { class: "link", title: "Show the change over time" }, patient);
  button.addEventListener("click", () => openCourse(patient));
  return html("td", { class: "text words" }, button);
}

function factColumns() {
  const timepointCell = (row) => html("td", { class: "text words" }, row.timepoint || "–");
  const statusCell = (row) => html("td", { class: `text ${row.status === "failed" ? "failed" : ""}` }, row.status);
  return [
    rows.some((row) => row.thumbnail) && { name: "", cell: thumbnailCell },
    { name: "Scan", style: "name", cell: nameCell, key: (row) => row.scan },
    rows.some((row) => row.patient && row.patient !== row.scan) && {
      name: "Patient", cell: patientCell, key: (row) => row.patient || null,
    },
    rows.some((row) => row.timepoint) && { name: "Time point", cell: timepointCell, key: (row) => row.timepoint || null },
    { name: "Status", cell: statusCell, key: urgency },
  ].filter(Boolean);
}

function readingColumn(name, title, read, style) {
  const cell = (row) => {
    const reading = read(row);
    return html("td", { class: `${reading.style} ${style}` }, reading.text);
  };
  const key = (row) => {
    const { rank, value } = read(row);
    return rank ?? value;
  };
  return { name, title, cell, key, style, largestFirst: true };
}

function probabilityReading(row, place) {
  const value = row.probabilities[place];
  if (value === null) return NO_READING;
  const text = value > 0 && value < 0.005 ? "<0.01" : value >= 0.995 && value < 1 ? ">0.99" : value.toFixed(2);
  return { value, text, style: `${value >= 0.5 ? "marked" : ""} ${row.heldOut ? "held-out" : ""}` };
}

function columnGroups() {
  const measured = (rows.some((row) => row.lungs) ? measures.filter(({ listed }) => listed) : []).map((measure) => ({
    name: titleOf(measure),
    columns: measure.columns.map(({ name, side, read }, index) =>
      readingColumn(name, `${measure.name}, ${side || name}`, read, index ? "" : "first"),
    ),
  }));
  const labels = cohort.labels.map((label, place) =>
    readingColumn(label, label, (row) => probabilityReading(row, place), place ? "label" : "label first"),
  );
  const name = cohort.isVote ? "Share of slices" : "Predicted probability";
  return labels.length ? [...measured, { name, style: "text", columns: labels }] : measured;
}

const filters = makeFilters();
const [facts, groups] = [factColumns(), columnGroups()];
const columns = [...facts, ...groups.flatMap((group) => group.columns)];
const urgentFirst = [...rows].sort((a, b) => urgency(a) - urgency(b));
const view = { column: null, descending: false, sorted: urgentFirst, chosen: new Set(), matches: urgentFirst, page: 0 };

/** Rows without a value come last in either direction, and ties stay in the order of their ids. */
function sortedBy(column, descending) {
  const keyed = rows.map((row) => [column.key(row), row]);
  const known = keyed.filter(([key]) => key !== null);
  const compare = typeof known[0]?.[0] === "string" ? naturally : (a, b) => a - b;
  known.sort(([a], [b]) => (descending ? compare(b, a) : compare(a, b)));
  return [...known, ...keyed.filter(([key]) => key === null)].map(([, row]) => row);
}

function sort(column) {
  view.descending = column === view.column ? !view.descending : Boolean(column?.largestFirst);
  view.column?.heading.removeAttribute("aria-sort");
  view.column = column;
  column?.heading.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
  view.sorted = column ? sortedBy(column, view.descending) : urgentFirst;
  applyFilters();
}

function applyFilters() {
  const words = searchable(byId("search").value).split(/\s+/).filter(Boolean);
  const chosen = [...view.chosen];
  const mentions = (row, word) =>
    (row.words ??= searchable([row.scan, row.patient, row.timepoint, row.status, row.message, row.unusual, ...row.flags].join("\n")))
      .includes(word);
  view.matches = view.sorted.filter(
    (row) => chosen.every(({ holds }) => holds(row)) && words.every((word) => mentions(row, word)),
  );
  filters.forEach((filter) => filter.button.setAttribute("aria-pressed", view.chosen.has(filter)));
  byId("reset").hidden = !(words.length || chosen.length || view.column);
  showPage(0);
}

function toggle(filter) {
  if (!view.chosen.delete(filter)) {
    // A scan has one status, so two of them would match nothing.
    const rivals = filter.kind === "status" ? filters.filter((other) => other.kind === "status") : [];
    rivals.forEach((rival) => view.chosen.delete(rival));
    view.chosen.add(filter);
  }
  applyFilters();
}

function showPage(page) {
  const [first, total] = [page * PAGE_ROWS, view.matches.length];
  const shown = view.matches.slice(first, first + PAGE_ROWS);
  view.page = page;
  byId("frame").scrollTop = 0;
  byId("table").tBodies[0].replaceChildren(...shown.map((row) => html("tr", {}, ...columns.map(({ cell }) => cell(row)))));
  byId("range").value = total ? `${whole(first + 1)}–${whole(first + shown.length)} of ${whole(total)}` : "";
  byId("nothing").hidden = total > 0;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_ROWS >= total;
  byId("previous").hidden = byId("next").hidden = total <= PAGE_ROWS;
}

function heading(column, attributes) {
  const button = column.key ? html("button", { title: column.title ?? null }, column.name) : null;
  button?.addEventListener("click", () => sort(column));
  return (column.heading = html("th", { scope: "col", ...attributes }, button));
}

function countButton(filter) {
  const count = rows.filter(filter.holds).length;
  const attributes = { class: filter.kind, value: filter.key, disabled: count ? null : "" };
  filter.button = html("button", attributes, html("b", {}, whole(count)), filter.name);
  filter.button.addEventListener("click", () => toggle(filter));
  return filter.button;
}

byId("table").tHead.append(
  html(
    "tr",
    {},
    ...facts.map((column) => heading(column, { class: `text ${column.style ?? ""}`, rowspan: 2 })),
    ...groups.map((group) => html("th", { class: `group first ${group.style ?? ""}`, colspan: group.columns.length }, group.name)),
  ),
  html("tr", {}, ...columns.slice(facts.length).map((column) => heading(column, { class: column.style }))),
);
byId("counts").append(...filters.map(countButton));
if (patients.size && rows.every((row) => row.patient)) {
  byId("patients").textContent = `of ${whole(patients.size)} ${patients.size === 1 ? "patient" : "patients"}`;
}
byId("search").addEventListener("input", applyFilters);
byId("previous").addEventListener("click", () => showPage(view.page - 1));
byId("next").addEventListener("click", () => showPage(view.page + 1));
byId("reset").addEventListener("click", () => {
  byId("search").value = "";
  view.chosen.clear();
  sort(null);
});
applyFilters();
