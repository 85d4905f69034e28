// Polls status.json and draws it.

import {banner, indexCards, sourceCard, storeCard} from "./cards.js";
import {update} from "./dom.js";
import {plural} from "./figures.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 4000;

const byId = id => document.getElementById(id);
const showText = (id, text) => update(byId(id), [new Text(text)]);
const isLoading = ({indexes, stores}) =>
  Object.values(stores).some(store => store.reachable === null) && Object.values(indexes).every(index => !index.table);
let latest = null, pendingAnchor = location.hash.slice(1);

function showVerdict(text, tone) {
  document.title = `${text} · outdex`;
  byId("verdict").className = `badge ${tone}`;
  showText("verdict", text);
}

function drawIndexes() {
  const wanted = byId("filter").value.trim().toLowerCase(), all = Object.keys(latest.indexes);
  const names = all.filter(
    name => [name, latest.indexes[name].table ?? ""].some(text => text.toLowerCase().includes(wanted)));
  update(byId("indexes"), indexCards(names, latest));
  if (isLoading(latest)) showText("shown", "Loading");
  else showText("shown", names.length < all.length ? `${names.length} of ${all.length}` : `${all.length}`);
}

// The browser looks for the address's #anchor before any card exists. So go there once its card has been drawn.
function returnToAnchor() {
  if (!pendingAnchor || !byId(pendingAnchor)) return;
  location.replace(`#${pendingAnchor}`);
  pendingAnchor = "";
}

function draw(status) {
  const causes = status.problems.filter(problem => !("follows_from" in problem));
  latest = status;
  if (status.healthy === null) showVerdict("Loading", "");
  else if (status.healthy) showVerdict("Healthy", "good");
  else if (status.catching_up) showVerdict("Catching up", "busy");
  else showVerdict(plural(causes.length, "problem"), "bad");
  showText("about", `version ${status.version}`);
  update(byId("problems"), causes.map(problem => banner(problem)));
  update(byId("notices"), status.notices.map(notice => banner(notice, true)));
  update(byId("sources"), Object.keys(status.sources).map(name => sourceCard(name, status)));
  update(byId("stores"), Object.keys(status.stores).map(name => storeCard(name, status)));
  drawIndexes();
  if (status.healthy !== null) returnToAnchor();
}

function showLoss(heardAt) {
  showVerdict("No contact", "bad");
  showText("lost", "The daemon does not answer. This page keeps trying" +
    (heardAt ? `; the figures below are old, from ${heardAt.toLocaleTimeString()}.` : "."));
}

async function fetchStatus() {
  try {
    const response = await fetch("status.json", {signal: AbortSignal.timeout(TIMEOUT_MS)});
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh(heardAt) {
  const status = await fetchStatus();
  setTimeout(refresh, REFRESH_MS, status ? new Date() : heardAt);
  byId("lost").hidden = status !== null;
  document.body.classList.toggle("stale", status === null);
  if (status) draw(status);
  else showLoss(heardAt);
}

byId("filter").addEventListener("input", () => latest && drawIndexes());
// A link in a banner may point to an index that the filter hides. In that case, clear the filter.
byId("problems").addEventListener("click", ({target}) => {
  if (!target.hash || byId(target.hash.slice(1))) return;
  byId("filter").value = "";
  drawIndexes();
});
addEventListener("hashchange", () => { pendingAnchor = ""; });
refresh(null);
