// Draws status.json. Whatever comes from the daemon goes into the page as text nodes, never as markup.

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const CHART = {leastSeconds: 30, width: 100, height: 24};
const STATE_TONES = {ready: "good", building: "busy", invalid: "bad"};
const CAUSES = {
  "22": "a value is not valid",
  "22001": "a value is too long",
  "22003": "a number is out of range",
  "22012": "division by zero",
  "23": "a constraint refuses it",
  "23502": "a not-null constraint refuses it",
  "23505": "a unique constraint refuses it",
  "23514": "a check constraint refuses it",
  "54": "it is too large",
};

const byId = id => document.getElementById(id);
const isKnown = figure => typeof figure === "number";
const plural = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function countText(count) {
  return count.toLocaleString("en", {maximumFractionDigits: count < 10 ? 1 : 0});
}

function durationText(seconds) {
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Remedies put commands between backticks.
function withCode(text) {
  return text.split("`").map((part, place) => place % 2 ? element("code", "", part) : part);
}

// A series is a list of {at, value}. An unknown value leaves a gap in the line.
function seriesOf(history, group, name, figure) {
  return history.map(sample => ({at: sample.at, value: sample[group][name]?.[figure]}));
}

function ratesOf(history, group, name) {
  const totals = seriesOf(history, group, name, "records");
  return totals.slice(1).map(({at, value}, before) => {
    const rate = (value - totals[before].value) / (at - totals[before].at);
    return {at, value: Number.isFinite(rate) ? rate : null};
  });
}

function chart(series, leastTop) {
  const top = Math.max(leastTop, ...series.map(point => point.value ?? 0));
  const seconds = Math.max(CHART.leastSeconds, series.at(-1)?.at - series[0]?.at);
  const steps = series.map(({at, value}, place) => {
    if (!isKnown(value)) return "";
    const x = CHART.width * (1 - (series.at(-1).at - at) / seconds);
    const y = 1 + (CHART.height - 2) * (1 - value / top);
    return `${isKnown(series[place - 1]?.value) ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`;
  });
  const svg = svgElement("svg", {viewBox: `0 0 ${CHART.width} ${CHART.height}`, preserveAspectRatio: "none",
                                 "aria-hidden": true});
  svg.append(svgElement("path", {d: steps.join("")}));
  return svg;
}

function figure(label, value, describe, drawing) {
  return element("div", "figure", element("span", "label", label),
                 element("span", "value", isKnown(value) ? describe(value) : "unknown"), drawing);
}

function rateFigure(label, rates) {
  return figure(label, rates.at(-1)?.value, rate => `${countText(rate)}/s`, chart(rates, 1));
}

function card(kind, name, badge, ...content) {
  return element("article", `card ${kind}`, element("div", "title", element("h3", "", name), badge), ...content);
}

function badge(text, tone = "") {
  return element("span", `badge ${tone}`, text);
}

function sourceBadge(source) {
  if (source.reachable === false) return badge("unreachable", "bad");
  if (source.relayed === false) return badge("no relay", "bad");
  return source.relayed ? badge("relayed", "good") : badge("unknown");
}

function sourceCard(name, status) {
  const source = status.sources[name] ?? {};
  const backlog = count => (source.pending_is_estimate ? "about " : "") + countText(count);
  return card("source", name, sourceBadge(source), element("div", "figures",
    figure("Outbox", source.pending, backlog, chart(seriesOf(status.history, "sources", name, "pending"), 10)),
    rateFigure("Published", ratesOf(status.history, "sources", name))));
}

function topicCard({table, topic}) {
  return card("topic", table, null,
              element("p", "note", ...(topic ? ["through topic ", element("code", "", topic)] : ["with no broker"])));
}

function buildProgress({progress, state, rebuilding}) {
  if (state === "invalid" || (state !== "building" && !rebuilding && !progress)) return null;
  const bar = element("progress", "");
  if (progress) Object.assign(bar, {max: progress.total, value: progress.done});
  const amount = progress ? `: ${countText(progress.done)} of about ${plural(progress.total, "row")}` : "";
  const activity = rebuilding ? "Building a new copy" : state === "building" ? "Building" : "Resyncing";
  return element("label", "note build", activity + amount, bar);
}

function deadLetters(index) {
  const causes = Object.entries(index.dead_letters_by_sqlstate).map(([sqlstate, count]) => element(
    "li", "", `${plural(count, "dead letter")}: ${CAUSES[sqlstate] ?? CAUSES[sqlstate.slice(0, 2)] ?? "an error"} `,
    element("code", "", sqlstate)));
  return causes.length > 0 && element("ul", "letters", ...causes);
}

function auditNote({audit}, status) {
  const words = [isKnown(audit.age_seconds) ? `Proved exact ${durationText(audit.age_seconds)} ago` : "Not proved exact yet"];
  if (audit.mended) words.push(`${plural(audit.mended, "row")} mended`);
  if (audit.overdue) words.push("the audit is overdue");
  if (status.audit_seconds === null) words.push("the audit is off");
  return element("p", "note audit", words.join("; "));
}

function indexCard(name, status) {
  const index = status.indexes[name];
  const lag = figure("Lag", index.lag_seconds, durationText,
                     chart(seriesOf(status.history, "indexes", name, "lag_seconds"), 5));
  lag.classList.toggle("late", index.lag_seconds > status.max_lag_seconds);
  const stores = index.stores.map(store => store + (status.stores[store]?.reachable === false ? " (unreachable)" : ""));
  return card("index", name, badge(index.state ?? "unknown", STATE_TONES[index.state]),
              element("p", "note", `in store${stores.length === 1 ? "" : "s"} ${stores.join(", ")}`),
              element("div", "figures", lag, rateFigure("Applied", ratesOf(status.history, "indexes", name))),
              auditNote(index, status), buildProgress(index), deadLetters(index));
}

function stage(heading, cards) {
  return element("div", "stage", element("h2", "", heading), ...cards);
}

// One flow for each source table: its sources, its topic and its indexes. Sources that feed none come last.
function flows(status) {
  const tables = new Map();
  for (const [name, {table}] of Object.entries(status.indexes)) tables.set(table, [...tables.get(table) ?? [], name]);
  const unused = new Set(Object.keys(status.sources));
  const drawn = [...tables.values()].map(names => {
    const sources = [...new Set(names.flatMap(name => Object.keys(status.indexes[name].sources)))];
    sources.forEach(source => unused.delete(source));
    return element("section", "flow", stage("Sources", sources.map(source => sourceCard(source, status))),
                   stage("Table", [topicCard(status.indexes[names[0]])]),
                   stage("Indexes", names.map(name => indexCard(name, status))));
  });
  if (unused.size)
    drawn.push(element("section", "flow",
                       stage("Sources with no known index", [...unused].map(source => sourceCard(source, status)))));
  return drawn;
}

function showVerdict(text, tone) {
  document.title = `${text} · outdex`;
  byId("verdict").className = `badge ${tone}`;
  // A screen reader would announce the same words again.
  if (byId("verdict").textContent !== text) byId("verdict").textContent = text;
}

// Replacing what has not changed would undo a selection, such as that of a command to copy.
function show(container, children) {
  const fresh = container.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(container)) container.replaceChildren(...fresh.childNodes);
}

function draw(status) {
  if (status.healthy === null) showVerdict("Starting", "");
  else if (status.healthy) showVerdict("Healthy", "good");
  else showVerdict(plural(status.problems.length, "problem"), "bad");
  byId("about").textContent = `version ${status.version}`;
  show(byId("problems"), status.problems.map(({message, remedy}) => element(
    "li", "", element("strong", "", ...withCode(message)), element("p", "", ...withCode(`${remedy}.`)))));
  show(byId("flows"), flows(status));
}

function showLoss(heardAt) {
  showVerdict("No contact", "bad");
  byId("lost").textContent = "The daemon does not answer. This page keeps trying" +
    (heardAt ? `; what it shows is from ${heardAt.toLocaleTimeString()}.` : ".");
}

async function fetchStatus() {
  try {
    const response = await fetch("status.json", {signal: AbortSignal.timeout(PATIENCE_MS)});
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

refresh(null);
