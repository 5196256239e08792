// Asks the server for the run's health every second, and for pictures as often as they are cheap.

import { fill, setText } from "./dom.js";
import { showFigures } from "./figures.js";
import { showGraph } from "./graph.js";
import { ask, checkServer } from "./link.js";
import { Panels } from "./panels.js";

const HEALTH_SECONDS = 1;
const PATIENCE_SECONDS = 3;
const PICTURE_PATIENCE_SECONDS = 90; // The first may have to compile a kernel.
const DRAWING_SHARE = 0.1; // The browser often shares the pipeline's cores.
const byId = (id) => document.getElementById(id);

// Kept in the address, so that a view can be reloaded or bookmarked.
const chosen = new URLSearchParams(location.search);
const panels = new Panels(byId("views"), refresh);
let health = null;
let connected = false;
let shown = { node: null, channel: null, moment: null };
let paused = false;
let timer = 0;
let turn = 0;

function say(state, reason) {
  const line = byId("health");
  const notes = [reason, paused && "the pictures are paused"];
  line.dataset.state = state;
  setText(line.firstChild, state);
  setText(line.lastChild, notes.filter(Boolean).join("; "));
  document.title = `${state}: ${health?.title ?? "streamreg"}`;
}

function showHealth() {
  const node = chosen.get("node") ?? shown.node;
  const names = health.nodes.filter((each) => each.has_views).map((each) => each.name);
  const current = names.includes(node) ? node : shown.node;
  setText(document.querySelector("h1"), health.title);
  setText(byId("about"), health.about);
  byId("about").hidden = !health.about;
  fill(byId("node"), names, current);
  showGraph(health.nodes, current, (name) => choose("node", name));
  say(health.state, health.reason);
}

function lose(error) {
  connected = false;
  panels.serverless = true;
  if (health?.over || health?.state === "failed") return;
  const causes = { TimeoutError: "the run does not answer", TypeError: "the run has gone" };
  const reason = `${causes[error.name] ?? error.message}; these are its last pictures`;
  const nodes = (health?.nodes ?? []).map((node) => ({ ...node, state: "unknown", rate: null }));
  health = { title: "streamreg", ...health, state: "disconnected", reason, nodes };
  showHealth();
}

async function watchHealth() {
  try {
    const mayBeAnother = health?.port && (!connected || health.over);
    if (mayBeAnother) await checkServer(health.port, PATIENCE_SECONDS);
    const kept = [shown.moment, ...panels.moments()].map((moment) => `keep=${moment}`);
    const latest = await ask(`health?${kept.join("&")}`, PATIENCE_SECONDS);
    if (health?.run && latest.run !== health.run) startAfresh();
    const news = !connected || latest.over !== health.over || latest.run !== health.run;
    health = latest;
    connected = true;
    panels.serverless = false;
    showHealth();
    if (news) refresh();
  } catch (error) {
    lose(error);
  }
  setTimeout(watchHealth, 1000 * HEALTH_SECONDS);
}

// A later run has taken the place of the one that was shown.
function startAfresh() {
  panels.forgetZooms();
  setPaused(false);
}

async function show(answer) {
  shown = answer;
  fill(byId("channel"), answer.channels, answer.channel);
  byId("channels").hidden = !answer.channels.length;
  byId("empty").hidden = answer.views.length > 0;
  setText(byId("empty"), connected ? "No results yet." : "These pictures went with the run.");
  showHealth();
  showFigures(answer.figures);
  await panels.show(answer.node, answer.views);
}

async function refresh() {
  clearTimeout(timer);
  const own = ++turn;
  if (!connected) return;
  const node = chosen.get("node");
  const wish = {
    node,
    channel: chosen.get("channel"),
    moment: paused ? shown.moment : null,
    zooms: panels.zoomsOf(node ?? shown.node),
  };
  const query = new URLSearchParams({ wish: JSON.stringify(wish) });
  const answer = await ask(`views?${query}`, PICTURE_PATIENCE_SECONDS).catch(() => null);
  if (own !== turn) return;
  const began = performance.now();
  if (answer) await show(answer);
  if (own !== turn || (answer && (paused || health.over)) || document.hidden) return;
  const drawing = (performance.now() - began) / 1000;
  const seconds = Math.max(answer?.period ?? HEALTH_SECONDS, Math.min(drawing / DRAWING_SHARE, 2));
  timer = setTimeout(refresh, 1000 * seconds);
}

function choose(what, name) {
  if (name === shown[what] && name === chosen.get(what)) return;
  chosen.set(what, name);
  history.replaceState(null, "", `?${chosen}`);
  // Never one node's pictures under another's name.
  if (what === "node" || !connected) {
    show({ ...shown, [what]: name, figures: [], views: [] });
    if (connected) setText(byId("empty"), "Drawing…");
  }
  refresh();
}

function setPaused(wanted) {
  paused = wanted;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  byId("pause").setAttribute("aria-pressed", paused);
}

byId("node").addEventListener("change", (event) => choose("node", event.target.value));
byId("channel").addEventListener("change", (event) => choose("channel", event.target.value));
byId("pause").addEventListener("click", () => {
  setPaused(!paused);
  if (health) showHealth();
  refresh();
});
byId("pipeline").open = innerWidth > 600;
document.addEventListener("visibilitychange", () => document.hidden || refresh());
watchHealth();
