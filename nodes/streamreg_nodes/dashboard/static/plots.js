// One view, as the server describes it, drawn by Plotly.

const OPTIONS = { responsive: true, displayModeBar: false, showTips: false, doubleClick: false };
const HEIGHT = 240;
const NAME_COLUMNS = 22; // on one line; a Chinese letter takes two
const MARKERS = {
  dots: { size: 3 },
  points: { size: 7 },
  crosses: { size: 8, symbol: "x" },
  above: { size: 9, symbol: "triangle-up" },
  below: { size: 9, symbol: "triangle-down" },
};

// Plotly reads a subset of HTML in its labels, and names come from the user's files.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

// One closed outline for each stretch between gaps.
function band({ x, y, spread, colour }) {
  const outline = { x: [], y: [] };
  let stretch = [];
  for (let k = 0; k <= x.length; k++) {
    if (k < x.length && spread[k] !== null) {
      stretch.push(k);
    } else if (stretch.length) {
      const back = [...stretch].reverse();
      outline.x.push(...[...stretch, ...back].map((j) => x[j]), null);
      outline.y.push(...stretch.map((j) => y[j] + spread[j]));
      outline.y.push(...back.map((j) => y[j] - spread[j]), null);
      stretch = [];
    }
  }
  return { ...outline, mode: "none", fill: "toself", fillcolor: `${colour}33`, hoverinfo: "skip" };
}

function traces(series, onItsSide) {
  const { x, y, spread, style, colour: color } = series;
  const trace = {
    x: onItsSide ? y : x,
    y: onItsSide ? x : y,
    hoverinfo: "none",
    mode: style in MARKERS ? "markers" : "lines",
    line: { color, width: 1.4, dash: style === "dashes" ? "dash" : "solid" },
    marker: { color, ...MARKERS[style] },
  };
  if (!spread) return [trace];
  if (style !== "points") return [band(series), trace];
  const bars = { array: spread, color, thickness: 1, width: 3 };
  return [{ ...trace, [onItsSide ? "error_x" : "error_y"]: bars }];
}

function heatmap({ x, y, values: z, label }) {
  const colorbar = { title: { text: plain(label), side: "right" }, thickness: 12 };
  return { type: "heatmap", x, y, z, colorscale: "Viridis", zsmooth: "best", colorbar };
}

function axis({ label, log, range, ticks }, values) {
  const drawn = {
    title: { text: plain(label), standoff: 6, font: { size: 11 } },
    type: log ? "log" : "linear",
    automargin: true,
    gridcolor: "#e6e8eb",
    zeroline: false,
    exponentformat: "e",
    minorloglabels: "complete",
  };
  if (range) drawn.range = log ? range.map(Math.log10) : [...range];
  if (ticks) {
    drawn.tickvals = ticks.map(([place]) => place);
    drawn.ticktext = ticks.map(([, text]) => plain(text));
  }
  const positive = values.filter((value) => value > 0);
  const ratio = Math.max(...positive) / Math.min(...positive);
  if (log && ratio < 200) {
    // Plotly would crowd the labels of a short range.
    Object.assign(drawn, { tickformat: ".4~g", nticks: 5 });
    if (ratio > 5) drawn.dtick = "D2"; // at 1, 2 and 5
  }
  return drawn;
}

// A name as lines that leave room for the plot.
function wrapped(name) {
  const lines = [""];
  let width = 0;
  for (const letter of name) {
    const own = letter.codePointAt(0) >= 0x2e80 ? 2 : 1;
    if (width + own > NAME_COLUMNS) {
      lines.push("");
      width = 0;
    }
    lines[lines.length - 1] += letter;
    width += own;
  }
  return lines;
}

function onItsSide(view, values) {
  const names = view.names.map(wrapped);
  const lines = Math.max(...names.map((name) => name.length));
  const listed = {
    ...axis({ label: "", range: [names.length - 0.5, -0.5] }, []),
    tickvals: [...names.keys()],
    ticktext: names.map((name) => name.map(plain).join("<br>")),
  };
  const height = Math.max(HEIGHT, 60 + names.length * (5 + 14 * lines));
  return { xaxis: axis(view.y, values), yaxis: listed, height, dragmode: false };
}

// `zoom` may have a range for x and one for y.
export function draw(plot, view, zoom = {}) {
  const values = (name) => view.series.flatMap((series) => series[name]);
  const zoomed = (name) => axis({ ...view[name], range: zoom[name] ?? view[name].range }, values(name));
  const layout = {
    margin: { l: 56, r: 20, t: 8, b: 42 },
    font: { size: 11, family: "system-ui, sans-serif" },
    showlegend: false,
    hovermode: "closest",
    ...(view.names ? onItsSide(view, values("y")) : { xaxis: zoomed("x"), yaxis: zoomed("y") }),
  };
  plot.style.height = `${layout.height ?? HEIGHT}px`;
  const lines = view.series.flatMap((series) => traces(series, Boolean(view.names)));
  return Plotly.react(plot, view.image ? [heatmap(view.image)] : lines, layout, OPTIONS);
}

// The range that an axis now shows, in the view's own numbers.
export function rangeOf(plot, name) {
  const { type, range } = plot.layout[`${name}axis`];
  return type === "log" ? range.map((power) => 10 ** power) : [...range];
}
