// The pipeline as cards in columns, each node one column after its furthest input.

const graph = document.getElementById("graph");
const edges = document.getElementById("edges");
const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const cards = new Map();
let shape = "";

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function build(nodes, pick) {
  const depths = new Map();
  const stages = [];
  cards.clear();
  for (const node of nodes) {
    const depth = Math.max(-1, ...node.inputs.map((name) => depths.get(name))) + 1;
    const card = element("button", "node");
    card.append(element("b", "", node.name), element("span", "kind", node.kind));
    card.append(...["state", "progress", "flags"].map((part) => element("span", part)));
    card.addEventListener("click", () => pick(node.name));
    (stages[depth] ??= element("div", "stage")).append(card);
    depths.set(node.name, depth);
    cards.set(node.name, card);
  }
  graph.replaceChildren(edges, ...stages);
}

function edge(from, to) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [to.offsetLeft, to.offsetTop + to.offsetHeight / 2];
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
    const say = (part, text) => { card.querySelector(part).textContent = text; };
    card.dataset.state = node.state;
    card.disabled = !node.type;
    card.setAttribute("aria-current", node.name === current);
    say(".state", node.state + (node.rate ? `, ${count.format(node.rate)} samples/s` : ""));
    say(".progress", "index" in node ? `${node.index.toLocaleString("en")} samples` : "");
    say(".flags", node.flags?.join(", ") ?? "");
  }
  edges.replaceChildren(...nodes.flatMap(
    (node) => node.inputs.map((name) => edge(cards.get(name), cards.get(node.name))),
  ));
}
