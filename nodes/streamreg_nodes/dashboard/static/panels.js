// A panel for each view, with its zoom. A plot against time stays at the moment of its zoom, since
// the stream would soon move out of sight.

import { button, element, setText } from "./dom.js";
import { draw, rangeOf } from "./plots.js";

const SYMBOLS = {
  line: "━", dashes: "╍", dots: "•", points: "●", crosses: "×", above: "▲", below: "▼",
};
const figure = (value) => Number(value.toPrecision(6)).toString();

function tellTime(time, { start, origin, unit, timezone }) {
  if (!start) return `${Number((time + origin).toPrecision(12))} ${unit}`;
  const zoned = /(Z|[+-]\d\d:\d\d)$/.exec(start)?.[0];
  const date = new Date(Date.parse(zoned ? start : `${start}Z`) + 1000 * time);
  const timeZone = zoned ? timezone ?? zoned.replace("Z", "UTC") : "UTC";
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
  if (date.getMilliseconds()) clock.fractionalSecondDigits = 3;
  // Swedish writes dates as ISO 8601 does.
  const day = date.toLocaleDateString("sv", { timeZone });
  return `${day} ${date.toLocaleTimeString("en-GB", { timeZone, ...clock })}`;
}

class Panel {
  constructor(key, setZoom) {
    this.setZoom = setZoom;
    this.title = element("h2");
    this.back = button("back only-zoomed", "", "Undo the zoom", () => setZoom(null));
    this.tools = element(
      "div",
      "tools",
      this.back,
      button("only-zoomed", "‹", "Move left", () => this.move(-0.5, 1)),
      button("only-zoomed", "›", "Move right", () => this.move(0.5, 1)),
      button("", "−", "Zoom out", () => this.move(0, 3)),
      button("", "+", "Zoom in", () => this.move(0, 1 / 3)),
    );
    this.legend = element("p", "legend");
    this.plot = element("div", "plot");
    this.readout = element("p", "readout");
    const top = element("div", "top", this.title, this.tools);
    this.section = element("section", "", top, this.legend, this.plot, this.readout);
    this.section.dataset.key = key;
    // Plotly never learns of a finger, so that a swipe scrolls the page.
    this.plot.addEventListener("touchstart", (event) => event.stopPropagation(), {
      capture: true,
      passive: true,
    });
    this.plot.addEventListener("mousedown", () => { this.dragging = true; }, true);
  }

  // By a share of the range, which is also scaled.
  move(shift, scale) {
    const [low, high] = this.plot.layout.xaxis.range;
    const middle = (low + high) / 2 + shift * (high - low);
    const range = [-0.5, 0.5].map((side) => middle + side * scale * (high - low));
    this.setZoom({ x: this.view.x.log ? range.map((power) => 10 ** power) : range });
  }

  listen() {
    this.plot.on("plotly_relayout", (changes) => {
      const moved = (name) => `${name}axis.range[0]` in changes || `${name}axis.range[1]` in changes
        || `${name}axis.range` in changes;
      if (!moved("x") && !moved("y")) return;
      this.dragging = false;
      const y = moved("y") ? rangeOf(this.plot, "y") : this.zoom?.y;
      this.setZoom({ x: rangeOf(this.plot, "x"), y });
    });
    this.plot.on("plotly_doubleclick", () => this.setZoom(null));
    this.plot.on("plotly_hover", ({ points: [{ x, y }] }) => {
      const { names, x: { clock } } = this.view;
      const place = names ? names[y] : clock ? tellTime(x, clock) : figure(x);
      setText(this.readout, `${place}: ${figure(names ? x : y)}`);
    });
    this.plot.on("plotly_unhover", () => setText(this.readout, ""));
  }

  async show(view, zoom) {
    const content = JSON.stringify([{ ...view, moment: null }, zoom]);
    if (this.dragging) return;
    const isNew = !this.view;
    this.view = view;
    this.zoom = zoom;
    if (content === this.content) return;
    this.content = content;
    setText(this.title, view.title);
    setText(this.back, zoom?.moment ? "Back to live" : "Show all");
    this.tools.hidden = Boolean(view.names);
    this.section.classList.toggle("zoomed", Boolean(zoom));
    this.legend.replaceChildren(...view.series.filter((series) => series.name).map((series) => {
      const symbol = element("i", "", SYMBOLS[series.style]);
      symbol.style.color = series.colour;
      return element("span", "", symbol, series.name);
    }));
    const drawing = draw(this.plot, view, zoom ?? {});
    if (isNew) this.listen();
    await drawing;
  }
}

export class Panels {
  constructor(container, refresh) {
    this.container = container;
    this.refresh = refresh;
    this.panels = new Map();
    this.zooms = new Map(); // by node, and then by the key of the view
    this.wholes = new Map(); // each view as it was before its zoom, in case the server goes
    this.node = null;
    this.serverless = false;
    addEventListener("mouseup", () => {
      for (const panel of this.panels.values()) panel.dragging = false;
    }, true);
  }

  zoomsOf(node) {
    if (!this.zooms.has(node)) this.zooms.set(node, {});
    return this.zooms.get(node);
  }

  moments() {
    return Object.values(this.zoomsOf(this.node)).map((zoom) => zoom.moment);
  }

  forgetZooms() {
    this.zooms.clear();
  }

  setZoom(key, ranges) {
    const panel = this.panels.get(key);
    const zooms = this.zoomsOf(this.node);
    if (ranges) {
      zooms[key] = { ...ranges, moment: panel.view.x.clock ? panel.view.moment : null };
    } else {
      delete zooms[key];
    }
    const whole = !ranges || this.serverless ? this.wholes.get(key) : null;
    panel.show(whole ?? panel.view, zooms[key]);
    this.refresh();
  }

  async show(node, views) {
    const keys = views.map((view) => view.key);
    for (const [key, panel] of this.panels) {
      if (node === this.node && keys.includes(key)) continue;
      Plotly.purge(panel.plot);
      panel.section.remove();
      this.panels.delete(key);
      this.wholes.delete(key);
    }
    this.node = node;
    for (const [place, key] of keys.entries()) {
      const setZoom = (ranges) => this.setZoom(key, ranges);
      if (!this.panels.has(key)) this.panels.set(key, new Panel(key, setZoom));
      const { section } = this.panels.get(key);
      const there = this.container.children[place] ?? null;
      if (there !== section) this.container.insertBefore(section, there);
    }
    const zooms = this.zoomsOf(node);
    await Promise.all(views.map((view) => {
      const zoom = zooms[view.key];
      if (zoom?.moment) zoom.moment = view.moment;
      if (!zoom) this.wholes.set(view.key, view);
      return this.panels.get(view.key).show(view, zoom);
    }));
  }
}
