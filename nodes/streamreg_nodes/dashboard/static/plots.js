// Views, as the server describes them, drawn by Plotly.

import { element } from "./graph.js";

const main = document.getElementById("views");
const panels = new Map();
const options = { responsive: true, displayModeBar: false, showTips: false };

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
  return {
    ...outline, mode: "none", fill: "toself", fillcolor: `${colour}33`,
    hoverinfo: "skip", showlegend: false,
  };
}

function traces(series) {
  const { name, x, y, spread, style, colour: color } = series;
  const trace = {
    x, y, name: plain(name), showlegend: Boolean(name), hoverinfo: "x+y",
    mode: style === "dots" || style === "points" ? "markers" : "lines",
    line: { color, width: 1.4, dash: style === "dashes" ? "dash" : "solid" },
    marker: { color, size: style === "dots" ? 3 : 7 },
  };
  if (!spread) return [trace];
  if (style !== "points") return [band(series), trace];
  return [{ ...trace, error_y: { array: spread, color, thickness: 1, width: 3 } }];
}

function heatmap({ x, y, values: z, label }) {
  const colorbar = { title: { text: plain(label), side: "right" }, thickness: 12 };
  return { type: "heatmap", x, y, z, colorscale: "Viridis", zsmooth: "best", colorbar };
}

function axis(label, log, values) {
  const shown = values.filter((value) => value > 0);
  const narrow = Math.max(...shown) < 200 * Math.min(...shown);
  return {
    title: { text: plain(label), standoff: 6, font: { size: 11 } }, type: log ? "log" : "linear",
    automargin: true, gridcolor: "#e6e8eb", zeroline: false, exponentformat: "power",
    // Plotly would label 200 as 2, and crowd the labels of a short range.
    ...(log && narrow && { tickformat: ".4~g", minorloglabels: "complete", nticks: 5 }),
  };
}

function draw(plot, view, subject) {
  const layout = {
    xaxis: axis(view.x_label, view.log_x, view.series.flatMap((series) => series.x)),
    yaxis: axis(view.y_label, view.log_y, view.series.flatMap((series) => series.y)),
    margin: { l: 60, r: 16, t: 12, b: 42 }, font: { size: 11, family: "system-ui, sans-serif" },
    legend: { orientation: "h", font: { size: 10 }, traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    showlegend: view.series.some((series) => series.name),
    // A zoom lasts until another node or channel is picked.
    uirevision: subject,
  };
  if (view.y_range) layout.yaxis.range = view.y_range;
  if (view.x_names) {
    layout.xaxis.tickvals = [...view.x_names.keys()];
    layout.xaxis.ticktext = view.x_names.map(plain);
  }
  const data = view.image ? [heatmap(view.image)] : view.series.flatMap(traces);
  return Plotly.react(plot, data, layout, options);
}

export async function showViews(views, subject) {
  const keys = views.map((view) => view.key);
  if (String(keys) !== String([...panels.keys()])) {
    for (const panel of panels.values()) Plotly.purge(panel.lastChild);
    panels.clear();
    for (const key of keys) {
      const panel = element("section");
      panel.dataset.key = key;
      panel.append(element("h2"), element("div", "plot"));
      panels.set(key, panel);
    }
    main.replaceChildren(...panels.values());
  }
  document.getElementById("empty").hidden = views.length > 0;
  await Promise.all(views.map((view) => {
    const panel = panels.get(view.key);
    panel.firstChild.textContent = view.title;
    return draw(panel.lastChild, view, subject);
  }));
}
