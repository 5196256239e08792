// The pipeline as cards in columns, each node one column after its furthest input.

import { element, holdHeight, setText } from "./dom.js";

const PARTS = ["job", "state", "reason", "flags"];
const graph = document.getElementById("graph");
const edges = document.getElementById("edges");
const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const cards = new Map();
let shape = "";

function build(nodes, pick) {
  const depths = new Map();
  const stages = [];
  cards.clear();
  for (const node of nodes) {
    const depth = Math.max(-1, ...node.inputs.map((name) => depths.get(name))) + 1;
    const card = element("button", "node");
    card.append(element("b", "", node.name), ...PARTS.map((part) => element("span", part)));
    card.title = `kind: ${node.kind}`;
    card.addEventListener("click", () => pick(node.name));
    (stages[depth] ??= element("div", "stage")).append(card);
    depths.set(node.name, depth);
    cards.set(node.name, card);
  }
  graph.replaceChildren(edges, ...stages);
}

function edge(from, to) {
  const x1 = from.offsetLeft + from.offsetWidth;
  const y1 = from.offsetTop + from.offsetHeight / 2;
  const x2 = to.offsetLeft;
  const y2 = to.offsetTop + to.offsetHeight / 2;
  // One that skips a column passes above the cards, so as not to seem to end at one.
  const route = x2 - x1 > 100
    ? `C${x1 + 22},${y1} ${x1 + 8},5 ${x1 + 36},5 H${x2 - 40} C${x2 - 16},5 ${x2 - 30},${y2}`
    : `C${x1 + 22},${y1} ${x2 - 22},${y2}`;
  const path = document.createElementNS(edges.namespaceURI, "path");
  path.setAttribute("d", `M${x1},${y1} ${route} ${x2},${y2} m-6,-4 l6,4 l-6,4`);
  return path;
}

export function showGraph(nodes, current, pick) {
  const latest = JSON.stringify(nodes.map((node) => [node.name, node.kind, node.inputs]));
  if (latest !== shape) build(nodes, pick);
  shape = latest;
  for (const node of nodes) {
    const card = cards.get(node.name);
    const say = (part, text) => setText(card.querySelector(`.${part}`), text);
    const rate = node.rate ? ` at ${count.format(node.rate)}/s` : "";
    const flags = node.flags.map((flag) => element("span", flag.trouble ? "alarm" : "", flag.words));
    card.dataset.state = node.state;
    card.disabled = !node.has_views;
    card.setAttribute("aria-current", node.name === current);
    say("job", node.job || node.kind);
    say("state", node.state + (node.reached ? `, ${count.format(node.reached)} samples${rate}` : ""));
    say("reason", node.reason);
    card.querySelector(".flags").replaceChildren(...flags);
  }
  holdHeight(graph);
  edges.replaceChildren(...nodes.flatMap(
    (node) => node.inputs.map((name) => edge(cards.get(name), cards.get(node.name))),
  ));
}
