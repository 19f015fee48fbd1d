// The rows, their columns, and how a value is written. Users' text only ever becomes text nodes.

const cohort = JSON.parse(document.getElementById("cohort").textContent);
const byId = (id) => document.getElementById(id);
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" }).format;

const rows = cohort.rows.map(
  ([scan, status, message, flags, patient, timepoint, order, href, thumbnail, timika, lungs, probabilities, heldOut, unusual]) => ({
    scan, status, message, flags, patient, timepoint, order, href, thumbnail, timika, probabilities, heldOut, unusual,
    lungs: lungs && lungs.map((lung) => lung && { lost: Boolean(lung[0]), values: lung.slice(1) }),
  }),
);
rows.sort((a, b) => naturally(a.scan, b.scan));

const patients = new Map();
for (const row of rows.filter((row) => row.patient)) {
  if (!patients.has(row.patient)) patients.set(row.patient, []);
  patients.get(row.patient).push(row);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== null) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function written(value, unit) {
  if (unit === "mL" || unit === "mm³") {
    if (value > 0 && value < 0.1) return "<0.1";
    return value > 0 && value < 9.95 ? value.toFixed(1) : whole(value);
  }
  if (unit === "%" && value > 99 && value < 100) return ">99";
  return value > 0 && value < 1 ? "<1" : whole(value);
}

// A reading is what a cell shows: { value, text, style }, and `lost` where its lung has lost volume.
const NO_READING = { value: null, text: "–", style: "slight" };

function sideReading(row, side, place) {
  if (!row.lungs) return NO_READING;
  const { key, unit, trivial } = cohort.measures[place];
  const lung = row.lungs[side];
  // A lung that was not found is the severest case, so it sorts above any share.
  if (!lung) return key === "involved" ? { value: null, rank: 101, text: "No aerated lung", style: "loss absent" } : NO_READING;
  const value = lung.values[place];
  if (value === null) return NO_READING;
  const slight = trivial !== null && value < trivial;
  if (!lung.lost) return { value, text: written(value, unit), style: slight ? "slight" : trivial ? "marked" : "" };
  if (key === "involved" && slight) return { value: null, rank: trivial, text: "Volume loss†", style: "loss absent" };
  if (value === 0) return { ...NO_READING, text: "–†" };
  return { value, text: `${written(value, unit)}†`, style: slight ? "slight" : "loss", lost: true };
}

function timikaReading({ timika }) {
  if (timika === null) return NO_READING;
  return { value: timika, text: written(timika, ""), style: timika < 1 ? "slight" : "marked" };
}

// Each measure has one column per side, or a single one.
const measures = [
  { name: "Timika", unit: "", listed: true, columns: [{ name: "CT analogue", side: "", read: timikaReading }] },
  ...cohort.measures.map(({ name, unit, listed }, place) => ({
    name,
    unit,
    listed,
    columns: ["right", "left"].map((side, index) => ({
      name: side[0].toUpperCase(),
      side,
      read: (row) => sideReading(row, index, place),
    })),
  })),
];
const titleOf = ({ name, unit }) => (unit ? `${name}, ${unit}` : name);
const scanName = (row) => (row.href ? html("a", { href: row.href }, row.scan) : html("span", {}, row.scan));
