// A banner for each problem, and a card for each source, store and index.

import {element, keyed, withAttributes} from "./dom.js";
import {chart, countText, durationText, figure, isKnown, plural, rateFigure, seriesOf} from "./figures.js";

const MOST_LINKS = 12;
const STATE_TONES = {ready: "good", building: "busy", invalid: "bad"};
// The badge that an index gets for each kind of problem that affects it. The worst comes first.
const BADGE_TEXTS = new Map([
  ["invalid", "invalid"], ["drift", "wrong entries"], ["duplicates", "duplicate keys"], ["unreachable", "cut off"],
  ["copy", "cut off"], ["not_applied", "not as applied"], ["broker", "no broker"], ["lock", "waiting for a lock"],
  ["no_relay", "no relay"], ["trouble", "held up"],
  ["stalled", "stalled"], ["lag", "behind"], ["export", "export behind"], ["tenant", "tenant left out"],
  ["dead_letters", "dead letters"], ["outbox", "outbox nearly full"], ["slot", "slot at risk"],
  ["catching_up", "catching up"],
]);
const badgeKind = problem => problem.catching_up ? "catching_up" : problem.kind;

export const anchorOf = (kind, name) => `${kind}-${encodeURIComponent(name)}`;
const link = (kind, name) => keyed(name, withAttributes(element("a", "", name), {href: `#${anchorOf(kind, name)}`}));
const badge = (text, tone = "") => element("span", `badge ${tone}`, text);
const kindBadge = kind => badge(BADGE_TEXTS.get(kind), kind === "catching_up" ? "busy" : "bad");

// Only our own commands and settings are shown as code. Any other backtick may be part of a user's name for something.
function withCommands(remedy) {
  return remedy.split(/`(outdex [a-z][a-z -]*|select outdex\.grant_run\('ROLE'\)|compute|where|derive)`/)
    .map((part, place) => place % 2 ? keyed(part, element("code", "", part)) : part);
}

function affectedLinks(names) {
  const links = names.slice(0, MOST_LINKS).flatMap(name => [", ", link("index", name)]).slice(1);
  return element("p", "affects", "It affects ", ...links,
                 names.length > MOST_LINKS && ` and ${countText(names.length - MOST_LINKS)} more`, ".");
}

export function banner(problem, isNotice = false) {
  const subject = ["index", "source", "store"].find(member => member in problem), name = problem[subject];
  const headline = element("strong", "", problem.catching_up && "Catching up: ", `${subject} `, link(subject, name),
                           problem.message.slice(`${subject} ${name}`.length));
  return keyed(`${problem.kind} ${subject} ${name}`, element(
    "li", isNotice || problem.catching_up ? "mild" : "", headline,
    problem.affects.length > (subject === "index" ? 1 : 0) && affectedLinks(problem.affects),
    problem.remedy && element("p", "remedy", ...withCommands(`${problem.remedy}.`))));
}

function card(kind, name, mark, ...content) {
  const node = element("article", `${kind} card${mark.classList.contains("bad") ? " ailing" : ""}`,
                       element("div", "title", element("h3", "", name), mark), ...content);
  return keyed(name, withAttributes(node, {id: anchorOf(kind, name), tabindex: -1}));
}

function sourceBadge(name, status) {
  const {reachable, relayed} = status.sources[name];
  const problem = status.problems.find(each => each.source === name);
  if (reachable === false) return badge("unreachable", "bad");
  if (problem) return kindBadge(badgeKind(problem));
  return relayed ? badge("relayed", "good") : badge(reachable ? "no relay yet" : "unknown");
}

export function sourceCard(name, status) {
  const source = status.sources[name];
  const backlog = count => (source.pending_is_estimate ? "about " : "") + countText(count);
  return card("source", name, sourceBadge(name, status), element("div", "figures",
    figure("Outbox", source.pending, backlog, chart(seriesOf(status.history, "sources", name, "pending"), 10)),
    rateFigure("Published", status.history, "sources", name)),
    source.slot && element("p", "slot note", `The slot ${source.slot.name} holds back ` +
      `${countText(Math.round(source.slot.held_bytes / 2 ** 20))} MiB of WAL`));
}

export function storeCard(name, status) {
  const {reachable} = status.stores[name], problem = status.problems.find(each => each.store === name);
  if (reachable === false) return card("store", name, badge("unreachable", "bad"));
  return card("store", name, problem ? kindBadge(problem.kind) : reachable ? badge("up", "good") : badge("unknown"));
}

// A build's total is an estimate that may grow. Remember the highest share shown, so that the bar never moves back.
const sharesShown = new Map();

function buildProgress(name, {progress, state, rebuilding, halted}) {
  if (state === "invalid" || (state !== "building" && !rebuilding && !progress)) {
    sharesShown.delete(name);
    return null;
  }
  const activity = rebuilding ? "Rebuilding" : state === "building" ? "Building" : "Refilling";
  const words = halted ? ["halted"] : [];
  if (progress) {
    const shown = sharesShown.get(name);
    const earlier = shown && progress.done >= shown.done ? shown.share : 0;
    sharesShown.set(name, {done: progress.done, share: Math.max(earlier, progress.done / progress.total)});
    words.push(`${countText(progress.done)} of about ${countText(progress.total)} ${progress.unit}`);
    if (isKnown(progress.per_second)) words.push(`${countText(progress.per_second)}/s`);
    if (isKnown(progress.seconds_left)) words.push(`${durationText(progress.seconds_left)} left`);
  }
  const bar = withAttributes(element("progress", ""),
                             sharesShown.has(name) ? {value: sharesShown.get(name).share} : {});
  return element("label", "build note", activity + (words.length ? `: ${words.join(", ")}` : ""), bar);
}

function deadLetters({dead_letter_causes: causes}) {
  return causes.length > 0 && element("ul", "letters", ...causes.map(({count, cause, sqlstate, remedy}) => element(
    "li", "", `${plural(count, "dead letter")}: ${cause} (${sqlstate}). `,
    element("span", "note", ...withCommands(`${remedy}.`)))));
}

function auditNote({audit}, status) {
  const words = [isKnown(audit.age_seconds) ? `Proved exact ${durationText(audit.age_seconds)} ago`
                                            : "Not proved exact yet"];
  const finding = audit.last_finding;
  if (finding?.open) words[0] = "Not proved exact since its last finding";
  if (audit.unmended) words[0] = `Not exact: ${plural(audit.unmended, "row")} could not be mended`;
  if (audit.mended) words.push(`${plural(audit.mended, "row")} mended`);
  if (finding)
    words.push(`last finding: ${plural(finding.rows, "wrong row")}, ${durationText(finding.age_seconds)} ago`);
  if (audit.overdue) words.push("the audit is overdue");
  if (status.audit_seconds === null) words.push("the audit is off");
  return element("p", "audit note", words.join("; "));
}

function exportNote({export: {to, table, lag_seconds: lag, pending, progress}}) {
  const words = [`Exported to table ${table} in ${to}`];
  if (progress) words.push(`${countText(progress.done)} of ${countText(progress.total)} entities sent`);
  else if (pending) words.push(`${countText(pending)} entities to send`);
  if (isKnown(lag)) words.push(`lag ${durationText(lag)}`);
  return element("p", "export note", words.join("; "));
}

function route({table, sources, topic, stores}) {
  return element("p", "route note", `${table} on ${Object.keys(sources).join(", ")} → `,
                 topic ? `topic ${topic}` : "no broker", ` → ${stores.join(", ")}`);
}

function indexCard(name, kind, status) {
  const index = status.indexes[name];
  const lag = figure("Lag", index.lag_seconds, durationText,
                     chart(seriesOf(status.history, "indexes", name, "lag_seconds"), 5));
  lag.classList.toggle("late", index.lag_seconds > status.max_lag_seconds);
  return card("index", name, kind ? kindBadge(kind) : badge(index.state ?? "unknown", STATE_TONES[index.state]),
              route(index), element("div", "figures", lag, rateFigure("Applied", status.history, "indexes", name)),
              auditNote(index, status), index.export && exportNote(index), buildProgress(name, index),
              deadLetters(index));
}

// Indexes with the worst problems come first, then those that are being built, and then the rest by name.
export function indexCards(names, status) {
  const kinds = [...BADGE_TEXTS.keys()], ranks = new Map();
  for (const problem of status.problems)
    for (const name of problem.affects)
      ranks.set(name, Math.min(ranks.get(name) ?? Infinity, kinds.indexOf(badgeKind(problem))));
  const isIdle = ({state, rebuilding, progress}) => state === "ready" && !rebuilding && !progress;
  const rankOf = name => ranks.get(name) ?? kinds.length + isIdle(status.indexes[name]);
  return [...names].sort((one, other) => rankOf(one) - rankOf(other) || one.localeCompare(other, "en", {numeric: true}))
    .map(name => indexCard(name, kinds[rankOf(name)], status));
}
