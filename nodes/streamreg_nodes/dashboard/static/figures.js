// The main figures, as tables.

import { element, holdHeight } from "./dom.js";

const holder = document.getElementById("figures");

function row(tag, cells, className = "") {
  return element("tr", className, ...cells.map((cell) => element(tag, "", cell)));
}

export function showFigures(tables) {
  // Sections are kept, since a reader may have scrolled one.
  while (holder.children.length > tables.length) holder.lastChild.remove();
  while (holder.children.length < tables.length) holder.append(element("section"));
  for (const [place, { title, headings, rows, alarms }] of tables.entries()) {
    const head = headings.length ? [row("th", headings)] : [];
    const body = rows.map((cells, k) => row("td", cells, alarms.includes(k) ? "alarm" : ""));
    const table = element("table", "", ...head, ...body);
    holder.children[place].replaceChildren(element("h2", "", title), table);
  }
  holdHeight(holder, tables.length > 0);
}
