// One patient's scans side by side, and each measure's change from the first.

const PLOT = { width: 320, height: 150, left: 46, right: 26, top: 12, bottom: 26 };
const MOST_TIME_LABELS = 4;

const isMeasured = (row) => Boolean(row.lungs);
const courses = new Map(
  [...patients].filter(([, scans]) => scans.filter(isMeasured).length > 1).sort(([a], [b]) => naturally(a, b)),
);

/** The measured scans that have a place in time, the earliest first; none unless there are two time points to compare. */
function inOrder(scans) {
  const ordered = scans.filter((row) => isMeasured(row) && row.order !== null).sort((a, b) => a.order - b.order);
  return ordered.length && ordered[0].order < ordered.at(-1).order ? ordered : [];
}

function change(column, first, row) {
  const [before, after] = [column.read(first).value, column.read(row).value];
  return before === null || after === null ? null : after - before;
}

function signed(value, unit) {
  const size = Math.abs(value);
  const text = unit && size < 9.95 ? size.toFixed(1) : whole(size);
  return Number(text) === 0 ? "0" : `${value < 0 ? "−" : "+"}${text}`;
}

function courseRow(row, first) {
  const cells = measures.flatMap(({ columns, unit }) =>
    columns.map((column, index) => {
      const { text, style } = column.read(row);
      const difference = first && change(column, first, row);
      const beneath = first ? html("small", {}, difference === null ? "–" : signed(difference, unit)) : null;
      return html("td", { class: `${style} ${index ? "" : "first"}` }, text, beneath);
    }),
  );
  const names = [scanName(row), row.timepoint || "–"].map((name) => html("td", { class: "text words" }, name));
  return html("tr", {}, ...names, ...cells);
}

/** Round limits that take in 0 and every value, and at least one unit, so that noise does not fill the plot. */
function limits(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  if (high - low < 1) return [-1, 1];
  const power = 10 ** Math.floor(Math.log10(high - low));
  const step = Math.max(1, power * [0.2, 0.5, 1, 2].find((factor) => (high - low) / (power * factor) <= 5));
  return [Math.floor(low / step) * step, Math.ceil(high / step) * step];
}

function timeLabels(scans, x) {
  const every = Math.ceil(scans.length / MOST_TIME_LABELS);
  return scans.flatMap((row, index) => {
    if (index % every) return [];
    const letters = [...(row.timepoint || row.scan)];
    const name = letters.length > 11 ? `${letters.slice(0, 10).join("")}…` : letters.join("");
    return [svg("text", { x: x(index), y: PLOT.height - 6, "text-anchor": "middle" }, name)];
  });
}

function trace(column, scans, changes, x, y) {
  // The line breaks at a scan without a value.
  const steps = changes.map((value, index) =>
    value === null ? "" : `${index && changes[index - 1] !== null ? "L" : "M"}${x(index)} ${y(value)}`,
  );
  const points = changes.map((value, index) => {
    if (value === null) return null;
    const { text, lost } = column.read(scans[index]);
    const place = { cx: x(index), cy: y(value), r: column.side === "left" ? 2.4 : 3.6, class: lost ? "lost" : null };
    return svg("circle", place, svg("title", {}, `${scans[index].scan}: ${text}`));
  });
  return svg("g", { class: column.side }, svg("path", { d: steps.join("") }), ...points);
}

function plot(measure, scans) {
  const changes = measure.columns.map((column) => scans.map((row) => change(column, scans[0], row)));
  const [low, high] = limits(changes.flat().filter((value) => value !== null));
  const x = (index) => PLOT.left + 8 + (index * (PLOT.width - PLOT.left - PLOT.right - 16)) / (scans.length - 1);
  const y = (value) => PLOT.top + ((high - value) * (PLOT.height - PLOT.top - PLOT.bottom)) / (high - low);
  const axes = [...new Set([low, high, 0])].flatMap((value) => [
    svg("line", { class: value ? "axis" : "zero", x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, signed(value, "")),
  ]);
  const traces = measure.columns.map((column, index) => trace(column, scans, changes[index], x, y));
  const title = measure.name === "Timika" ? "Timika score, CT analogue" : titleOf(measure).replace("%", "percentage points");
  const frame = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `Change: ${title}` };
  const caption = html("figcaption", {}, title);
  return html("figure", {}, caption, svg("svg", frame, ...axes, ...timeLabels(scans, x), ...traces));
}

function showCourse(place) {
  const scans = [...courses.values()][place];
  const ordered = inOrder(scans);
  const others = scans.filter((row) => !ordered.includes(row));
  byId("patient").selectedIndex = place;
  byId("plots").replaceChildren(...(ordered.length ? measures.map((measure) => plot(measure, ordered)) : []));
  byId("sides").hidden = !ordered.length;
  byId("unordered").hidden = !others.length;
  byId("unordered").textContent = ordered.length
    ? "Scans that were not measured, or whose place in time is not known, are listed last, without a change."
    : "The order of this patient's scans is not known, so no change is shown.";
  byId("course").tBodies[0].replaceChildren(
    ...ordered.map((row, index) => courseRow(row, index ? ordered[0] : null)),
    ...others.map((row) => courseRow(row, null)),
  );
}

function openCourse(patient) {
  showCourse([...courses.keys()].indexOf(patient));
  byId("changes").scrollIntoView();
}

if (courses.size) {
  const names = ["Scan", "Time point"].map((name) => html("th", { class: "text", rowspan: 2 }, name));
  const groups = measures.map((each) => html("th", { class: "group first", colspan: each.columns.length }, titleOf(each)));
  const sides = measures.flatMap(({ columns }) => columns.map(({ name }, i) => html("th", { class: i ? null : "first" }, name)));
  byId("course").tHead.append(html("tr", {}, ...names, ...groups), html("tr", {}, ...sides));
  for (const patient of courses.keys()) byId("patient").append(html("option", {}, patient));
  byId("patient").addEventListener("change", (event) => showCourse(event.target.selectedIndex));
  byId("changes").hidden = byId("to-changes").hidden = false;
  showCourse(Math.max(0, [...courses.values()].findIndex((scans) => inOrder(scans).length)));
}
