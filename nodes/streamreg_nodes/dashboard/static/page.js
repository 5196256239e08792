// Asks the server for its state, again and again. So reconnecting is only asking once more.

import { showGraph } from "./graph.js";
import { showViews } from "./plots.js";

const RETRY_SECONDS = 1;
const DRAWING_SHARE = 0.1; // The browser often shares the pipeline's cores.
const [link, node, channel, pause] = ["link", "node", "channel", "pause"].map(
  (id) => document.getElementById(id),
);
// Kept in the address, so that a view can be reloaded or bookmarked.
const wanted = new URLSearchParams(location.search);
let [paused, ended, timer, turn] = [false, false, 0, 0];

function say(state, text = state) {
  link.dataset.state = state;
  link.textContent = text;
}

function fill(select, entries, value) {
  if (select.dataset.entries !== JSON.stringify(entries)) {
    select.dataset.entries = JSON.stringify(entries);
    select.replaceChildren(...entries.map(([key, text]) => new Option(text, key)));
  }
  if (select.value !== String(value)) select.value = value;
}

function pick(name, number = 0) {
  wanted.set("node", name);
  wanted.set("channel", number);
  history.replaceState(null, "", `?${wanted}`);
  refresh();
}

async function show(state) {
  const watched = state.nodes.filter((each) => each.type);
  const channels = watched.find((each) => each.name === state.node)?.channels ?? [];
  fill(node, watched.map(({ name }) => [name, name]), state.node);
  fill(channel, [...channels.entries()], state.channel);
  document.getElementById("channels").hidden = !channels.length;
  showGraph(state.nodes, state.node, pick);
  await showViews(state.views, `${state.channel} ${state.node}`);
}

async function refresh() {
  clearTimeout(timer);
  const own = ++turn;
  const state = await fetch(`state?${wanted}`).then((reply) => reply.json()).catch(() => null);
  if (own !== turn) return;
  let seconds = RETRY_SECONDS;
  if (state) {
    const began = performance.now();
    await show(state);
    if (own !== turn) return;
    ended = state.ended;
    say(paused ? "paused" : ended ? "ended" : "live");
    seconds = Math.max(state.period, Math.min((performance.now() - began) / 1000 / DRAWING_SHARE, 2));
  } else if (!ended) {
    say("lost", "connection lost; trying again");
  }
  if (!paused && !document.hidden) timer = setTimeout(refresh, 1000 * seconds);
}

node.addEventListener("change", () => pick(node.value));
channel.addEventListener("change", () => pick(node.value, channel.value));
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  pause.setAttribute("aria-pressed", paused);
  if (!paused) return refresh();
  clearTimeout(timer);
  turn++;
  say("paused");
});
document.addEventListener("visibilitychange", () => paused || document.hidden || refresh());
refresh();
