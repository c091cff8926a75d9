const MEASURES = {
  "Relative L2 error": (node) => node.relative_l2_error,
  "Largest absolute error": (node) => node.max_absolute_error,
  "Largest relative error": (node) => node.max_relative_error,
  "Largest ULP": (node) => node.max_ulp,
  "1 - cosine similarity": (node) => (node.cosine_similarity === null ? null : 1 - node.cosine_similarity),
  "Share of values that differ": (node) => node.differing / node.values,
};
const HEADINGS = ["Type", "Values that differ", "Largest ULP", "Absolute", "Relative", "Relative L2", "Cosine"];
// Beside a mask of -3e38 any error is tiny, and would flatten the rest of the plot.
const MOST_DECADES = 12;
const PLOT = { width: 1100, height: 360, left: 90, right: 1085, top: 40, floor: 280, zero: 312, unmeasured: 14 };

const count = (number) => (number === null ? "-" : number.toLocaleString("en"));
const small = (number) => (number === null ? "-" : number.toExponential(2));
const sideName = (side) => `${side.path} (${side.level === null ? "ONNX Runtime" : `level ${side.level}`})`;
const label = (entry) => [entry.op_type ? `${entry.op_type} ` : null, element("code", {}, entry.node ?? entry.name)];

function cells(entry) {
  const odd = entry.non_finite ? ` (${count(entry.non_finite)} NaN or infinite)` : "";
  const differing = entry.equal ? "equal bytes" : `${count(entry.differing)} of ${count(entry.values)}${odd}`;
  const errors = [entry.max_absolute_error, entry.max_relative_error, entry.relative_l2_error].map(small);
  return [entry.type, entry.mismatch ?? differing, count(entry.max_ulp), ...errors, entry.cosine_similarity?.toFixed(9) ?? "-"];
}

function row(entry) {
  const cell = (text, column) => element("td", { className: column === 1 && entry.equal ? "good" : "" }, text);
  return element("tr", {}, element("td", { title: entry.name }, label(entry)), cells(entry).map(cell));
}

function table(first, rows) {
  return element("table", {}, element("tr", {}, [first, ...HEADINGS].map((text) => element("th", {}, text))), rows);
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// A logarithmic axis, with a line below it for zero and one above it for differences that have no size.
function plot(measure, onPoint, onChoose) {
  const { width, height, left, right, top, floor, zero, unmeasured } = PLOT;
  const values = DATA.nodes.map((node) => (node.equal ? 0 : measure(node)));
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const high = powers.length ? Math.ceil(powers.reduce((a, b) => Math.max(a, b))) : 0;
  const least = Math.floor(powers.reduce((a, b) => Math.min(a, b), high - 1));
  const low = Math.max(least, high - MOST_DECADES);
  const last = Math.max(values.length - 1, 1);
  const x = (index) => left + ((right - left) * index) / last;
  const y = (power) => floor - ((floor - top) * (Math.max(power, low) - low)) / (high - low);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The error at each node" });
  const rule = (at, text) =>
    svg.append(
      shape("line", { class: "grid", x1: left, x2: right, y1: at, y2: at }),
      shape("text", { x: left - 10, y: at + 4, "text-anchor": "end" }, text),
    );
  for (let power = low; power <= high; power++) rule(y(power), `${power === low && least < low ? "≤ " : ""}1e${power}`);
  rule(zero, "0");
  if (values.includes(null)) rule(unmeasured, "no measure");
  for (let index = 0; index < values.length; index += Math.ceil(values.length / 12)) {
    svg.append(shape("text", { x: x(index), y: zero + 22, "text-anchor": "middle" }, index + 1));
  }
  svg.append(shape("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, "Tensors, in the order of the graph"));
  const upright = (kind, index) => shape("line", { class: kind, x1: x(index), x2: x(index), y1: unmeasured, y2: zero });
  const first = DATA.nodes.findIndex((node) => !node.equal);
  const cursor = upright("cursor", Math.max(first, 0));
  svg.append(cursor, ...(first < 0 ? [] : [upright("first", first)]));
  values.forEach((value, index) => {
    const kind = DATA.nodes[index].equal ? "equal" : value === null ? "unmeasured" : "differs";
    const cy = value === null ? unmeasured : value > 0 ? y(Math.log10(value)) : zero;
    svg.append(shape("circle", { class: kind, cx: x(index), cy, r: values.length > 200 ? 2.2 : 4 }));
  });
  const indexAt = (event) => {
    const box = svg.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - left) / (right - left);
    return Math.min(Math.max(Math.round(share * last), 0), values.length - 1);
  };
  svg.onpointermove = (event) => {
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(indexAt(event)));
    onPoint(indexAt(event));
  };
  svg.onclick = (event) => onChoose(indexAt(event));
  return svg;
}

function nodeSections() {
  const rows = DATA.nodes.map(row);
  const [figure, reading] = [element("div"), element("p", { className: "reading" })];
  const read = (index) => {
    const details = cells(DATA.nodes[index]).map((text, column) => `${HEADINGS[column]}: ${text}`).join(" · ");
    reading.replaceChildren(element("span", {}, label(DATA.nodes[index]), element("br"), element("span", { className: "faint" }, details)));
  };
  const choose = (index) => {
    rows.forEach((each, place) => each.classList.toggle("chosen", place === index));
    rows[index].hidden = false;
    rows[index].scrollIntoView({ block: "center" });
  };
  const measures = element("select", { ariaLabel: "Measure" }, Object.keys(MEASURES).map((name) => element("option", {}, name)));
  measures.onchange = () => figure.replaceChildren(plot(MEASURES[measures.value], read, choose));
  measures.onchange();
  read(Math.max(DATA.nodes.findIndex((node) => !node.equal), 0));
  const onlyDiffering = element("input", { type: "checkbox" });
  onlyDiffering.onchange = () => rows.forEach((each, index) => (each.hidden = onlyDiffering.checked && DATA.nodes[index].equal));
  const bar = (title, control) => element("div", { className: "bar" }, element("h2", {}, title), control);
  return [
    element("section", {}, bar("Error along the graph", measures), figure, reading),
    element("section", {}, bar("Nodes", element("label", {}, onlyDiffering, " Only those that differ")), table("Node", rows)),
  ];
}

const unequal = DATA.outputs.filter((output) => !output.equal).length;
document.querySelector("main").append(
  element("h1", {}, `${sideName(DATA.a)} against ${sideName(DATA.b)}`),
  element(
    "p",
    {},
    element("strong", { className: unequal ? "bad" : "good" }, unequal ? `${unequal} of ${DATA.outputs.length} outputs differ` : "Every output has equal bytes"),
    DATA.generated ? `, on inputs generated with seed ${DATA.seed}.` : ", on the given inputs.",
    DATA.first_divergence && [" The first node that diverges is ", label(DATA.first_divergence), "."],
  ),
  ...DATA.notes.map((note) => element("p", { className: "faint" }, note)),
  element("section", {}, element("h2", {}, "Outputs"), table("Output", DATA.outputs.map(row))),
  ...(DATA.nodes.length ? nodeSections() : []),
);
