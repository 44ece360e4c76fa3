// Draws the report in the element "data". Its strings reach the page only as text nodes and
// attribute values. Lists are drawn a page at a time and branches when they open, so the
// size of the document does not grow with the cluster.
"use strict";

const $ = (id) => document.getElementById(id);
const report = JSON.parse($("data").textContent);
const certs = report.certificates;
const clusters = report.clusters ?? [];
const DAY = 86400;
const now = Date.parse(report.time) / 1000;
const RANK = { ok: 0, warning: 1, unknown: 2, critical: 3 };
const filter = { words: [], cluster: "", host: "", status: "", pick: null };

// Spells out control characters and changes of writing direction, which could disguise a name.
const visible = (text) => String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0"));

function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat()) {
    if (child instanceof Node) node.append(child);
    else if (child && typeof child === "object") Object.assign(node, child);
    else if (child || child === 0) node.append(visible(child));
  }
  return node;
}

const number = (n) => n.toLocaleString("en");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const shape = (status) => el("i.shape." + status, { role: "img", ariaLabel: status, title: status });
const badge = (status) => el("span.badge." + status, el("i.shape." + status), status);
const cut = (text) => el("span.cut", text, { title: visible(text) });
const worst = (list) => list.reduce((s, x) => (RANK[x.status] > RANK[s] ? x.status : s), "ok");
const soonest = (list) => list.reduce((least, c) => Math.min(least, c.left), Infinity);
const commonName = (dn) => (/(?:^|,)CN=((?:\\.|[^,])*)/.exec(dn)?.[1] ?? dn).replace(/\\(.)/g, "$1") || "(no name)";
const stamp = (time) => time.slice(0, 16).replace("T", " ") + " UTC";

function span(seconds) {
  const units = [[365 * DAY, "year"], [DAY, "day"], [3600, "hour"], [60, "minute"]];
  const [size, name] = units.find(([size]) => Math.abs(seconds) >= 2 * size) ?? [1, "second"];
  return count(Math.floor(Math.abs(seconds) / size), name) + (seconds < 0 ? " ago" : "");
}

function groupBy(list, key) {
  const groups = new Map();
  for (const item of list) {
    const k = key(item);
    if (!groups.has(k)) groups.set(k, []);
    groups.get(k).push(item);
  }
  return groups;
}

for (const c of certs) c.left = Date.parse(c.expires) / 1000 - now;
for (const f of [...report.findings, ...report.notes]) f.status = f.severity;
const place = (row) => [row.cluster, row.host, row.path].join("\n");
const findingsAt = groupBy(report.findings, place);
const issuerOf = (c) => c.issuer_fingerprint ?? "absent " + c.issuer;

function drawHeader() {
  $("title").append(el("span", clusters.length ? "Audit of " + count(clusters.length, "cluster") : (report.cluster ?? "Certificate") + " audit"), badge(report.status));
  const limits = `Warning at ${span(report.warning_seconds)} left, critical at ${span(report.critical_seconds)}.`;
  $("basis").append(visible([stamp(report.time) + ".", report.basis, limits].filter(Boolean).join(" ")));
  const age = Date.now() / 1000 - now;
  $("old").hidden = age < 2 * DAY;
  $("old").append(`This report is ${span(age)} old. Time left is counted from when it was made.`);

  const tile = (tag, value, label, ...more) => $("tiles").append(el(tag + ".card", el("b", value), el("span.quiet", label), ...more));
  for (const [status, label] of [["critical", "critical findings"], ["warning", "warnings"], ["unknown", "could not tell"]]) {
    const n = report.findings.filter((f) => f.status === status).length;
    tile("button", [n > 0 && shape(status), number(n)], label, { onclick: () => show("findings", null, status) });
  }
  const ahead = certs.filter((c) => c.left >= 0);
  tile("div", number(certs.length), "certificates");
  tile("div", ahead.length ? span(soonest(ahead)) : "–", "to the next expiry");
  if (report.hosts.length) tile("div", `${number(report.hosts.filter((h) => h.answered).length)} of ${number(report.hosts.length)}`, "hosts answered");
}

function drawClusters() {
  const findings = groupBy(report.findings, (f) => f.cluster);
  $("clusters").hidden = !clusters.length;
  $("chips").append(...clusters.map((c) => {
    const fact = findings.has(c.name) ? count(findings.get(c.name).length, "finding") : c.expires && span(Date.parse(c.expires) / 1000 - now);
    return el("button." + c.status, shape(c.status), cut(c.name), el("span.quiet", fact),
      { title: visible(`${c.inventory}: ${c.summary}`), onclick: () => show("findings", null, "", c.name) });
  }));
}

// The timeline has a lane for each of the largest issuers or, with many clusters, for each of those that end first.
function lanes() {
  const fit = (lists, name, noun) => {
    const own = lists.splice(0, lists.length > 7 ? 6 : 7).sort((a, b) => soonest(a) - soonest(b));
    return [...own.map((list) => [name(list[0]), list]), [count(lists.length, noun), lists.flat()]];
  };
  if (clusters.length) return fit([...groupBy(certs, (c) => c.cluster).values()].sort((a, b) => soonest(a) - soonest(b)), (c) => c.cluster, "other cluster");
  const byIssuer = [...groupBy(certs.filter((c) => c.kind !== "ca"), issuerOf).values()].sort((a, b) => b.length - a.length);
  return [...fit(byIssuer, (c) => commonName(c.issuer), "other issuer"), ["The CAs themselves", certs.filter((c) => c.kind === "ca")]];
}

// Columns widen with distance, and the thresholds are edges, so no mark mixes two statuses.
function drawTimeline() {
  const limits = [report.critical_seconds, report.warning_seconds];
  const usual = [3, 14, 60, 90, 180, 365, 730, 1825, 3650].map((days) => days * DAY);
  const edges = [-Infinity, ...new Set([0, ...limits, ...usual].sort((a, b) => a - b)), Infinity];
  const tick = (s) => (s === 0 ? "now" : s % (365 * DAY) === 0 ? s / 365 / DAY + " y" : s >= DAY ? +(s / DAY).toFixed(1) + " d" : +(s / 3600).toFixed(1) + " h");

  const grid = $("timeline");
  if (!certs.length) return;
  grid.style.gridTemplateColumns = `minmax(130px, 3fr) repeat(${edges.length - 1}, minmax(0, 1fr))`;
  for (const [name, list] of lanes().filter(([, list]) => list.length)) {
    grid.append(el("div.lane", cut(name)));
    edges.slice(0, -1).forEach((from, i) => {
      const to = edges[i + 1];
      const status = to <= limits[0] ? "critical" : to <= limits[1] ? "warning" : "ok";
      const here = list.filter((c) => c.left >= from && c.left < to);
      const tone = clusters.length ? worst(here) : status; // Each cluster has thresholds of its own.
      const range = to === 0 ? "expired" : to === Infinity ? `over ${tick(from)} left` : `${tick(from)} to ${tick(to)} left`;
      const title = visible(`${name}, ${range}: ${count(here.length, "certificate")}`);
      const mark = here.length > 0 && el(`button.mark.${tone}${here.length * 4 > list.length ? ".many" : ""}`,
        tone !== "ok" && el("i.shape." + tone), here.length,
        { title, ariaLabel: title, onclick: () => show("certificates", pick(`${name}, ${range}`, here)) });
      grid.append(el(`div.${status}${status === "ok" ? "" : ".band"}${from === 0 ? ".now" : ""}`, mark));
    });
  }
  grid.style.gridTemplateRows = `repeat(${grid.children.length / edges.length}, minmax(34px, 1fr)) auto`;
  grid.append(el("div.tick"), ...edges.slice(0, -1).map((from) => el("div.tick", el("span", from < 0 ? "past" : tick(from)))));
}

// Appends a node for each item, a batch at a time.
function appendSome(parent, items, draw, batch = 50) {
  parent.append(...items.slice(0, batch).map(draw));
  if (items.length <= batch) return;
  const more = el("button.link.twig.more", `${number(items.length - batch)} more…`, {
    onclick: () => { more.remove(); appendSome(parent, items.slice(batch), draw); },
  });
  parent.append(more);
}

function drawTree() {
  const cas = groupBy(certs.filter((c) => c.kind === "ca"), (c) => c.fingerprint);
  const issued = groupBy(certs.filter((c) => c.kind !== "ca" || c.issuer_fingerprint !== c.fingerprint), issuerOf);
  const byUrgency = (a, b) => RANK[b.status] - RANK[a.status] || b.size - a.size;
  const placed = new Set();

  function branch(id) {
    placed.add(id);
    const copies = cas.get(id) ?? [];
    const below = issued.get(id) ?? [];
    const leaves = below.filter((c) => c.kind !== "ca");
    const children = [];
    for (const c of below) if (c.kind === "ca" && !placed.has(c.fingerprint)) children.push(branch(c.fingerprint));
    const name = copies.length ? commonName(copies[0].subject) : commonName(below[0].issuer) + (id.startsWith("absent") ? " (not found)" : " (self-signed)");
    const owners = new Set([...copies, ...below].map((c) => c.cluster).filter(Boolean));
    const owner = owners.size > 1 ? count(owners.size, "cluster") : [...owners][0];
    return { name: owner ? `${owner}: ${name}` : name, copies, leaves, children, status: worst([...copies, ...leaves, ...children]), size: children.reduce((n, b) => n + b.size, leaves.length) };
  }

  function twig(name, label, list) {
    const summary = el("span.quiet", `${list.length > 1 ? number(list.length) + " · " : ""}${span(soonest(list))}`);
    return el("button.link.twig", shape(worst(list)), cut(name), summary, { onclick: () => show("certificates", pick(label, list)) });
  }

  function draw(b) {
    const body = el("div");
    const facts = `${number(b.size)} issued${b.copies.length ? " · " + span(soonest(b.copies)) : ""}`;
    const node = el("details", el("summary", shape(b.status), cut(b.name), el("span.quiet", facts)), body);
    const fill = () => {
      if (body.firstChild) return;
      if (b.copies.length) body.append(twig("this CA's files", b.name, b.copies));
      appendSome(body, b.children.sort(byUrgency), draw);
      const file = (c) => (c.kind === "served" ? "served on port " + c.path.split(":").pop() : c.path.split("/").pop().replace(`-${c.host}`, "-*"));
      const groups = [...groupBy(b.leaves, file)].map(([name, list]) => ({ name, list, status: worst(list), size: list.length }));
      appendSome(body, groups.sort(byUrgency), (g) => twig(g.name, `${b.name}, ${g.name}`, g.list), 4);
    };
    node.addEventListener("toggle", fill);
    return node;
  }

  // CAs that sign each other have no root, so the second pass takes what the first left.
  const ids = [...new Set([...cas.keys(), ...issued.keys()])];
  const isRoot = (id) => !cas.has(id) || cas.get(id).some((c) => c.issuer_fingerprint === id);
  const roots = [];
  for (const id of [...ids.filter(isRoot), ...ids]) if (!placed.has(id)) roots.push(branch(id));
  appendSome($("tree"), roots.sort(byUrgency), draw);
  if (roots.length) $("tree").firstChild.open = true;
}

function fixLine(command) {
  const code = el("code", command);
  const copy = async (event) => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      event.target.textContent = "Copied";
    } catch {
      event.target.textContent = "Selected"; // A page served without TLS has no clipboard.
    }
  };
  return command && el("div.fix", code, el("button", "Copy", { onclick: copy }));
}

function details(c) {
  const facts = [
    ["Subject", c.subject], ["Issuer", c.issuer], ["Names", c.names?.join(", ")], ["Usage", c.usage], ["Key", c.key_type],
    ["Valid", `${stamp(c.not_before)} to ${stamp(c.not_after)}`], ["Chain ends", c.expires !== c.not_after && stamp(c.expires)],
    ["Serial", c.serial], ["SHA-256", c.fingerprint],
    ...(findingsAt.get(place(c)) ?? []).map((f) => [badge(f.status), [f.message, fixLine(f.fix)]]),
  ];
  return el("dl", facts.filter(([, value]) => value).flatMap(([name, value]) => [el("dt", name), el("dd", value)]));
}

function matches(row) {
  row.text ??= Object.values(row).filter((value) => typeof value !== "number").join("\n").toLowerCase();
  return (!filter.cluster || row.cluster === filter.cluster) && (!filter.host || row.host === filter.host) && (!filter.status || row.status === filter.status) &&
    (!filter.pick || filter.pick.has(row)) && filter.words.every((word) => row.text.includes(word));
}

// Builds a sortable table with pages, and returns the function that applies the filter to it.
function table(id, title, rows, pageSize, columns, expand) {
  columns = columns.flatMap((column) => (column.name === "Host" ? [clusters.length && clusterColumn, report.hosts.length && column] : column)).filter(Boolean);
  let shown = [], page = 0;
  const tally = el("small", { ariaLive: "polite" }), body = el("tbody"), position = el("span.quiet");
  const turn = (label, by) => el("button", label, { onclick: () => { page += by; draw(); } });
  const back = turn("Previous", -1), next = turn("Next", 1), pager = el("div.pager", position, back, next);
  const collator = new Intl.Collator("en", { numeric: true });
  const heads = columns.map((column) => {
    const sort = () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
      rows.sort((a, b) => sign * compare(column.key(a), column.key(b)));
      update();
    };
    const head = el("th", el("button.link", column.name, { onclick: sort }));
    head.style.width = column.width ?? "";
    return head;
  });
  const frame = el("div.scroll", el("table", el("thead", el("tr", heads)), body));
  $(id).append(el("h2", title, tally), frame, pager);
  $(id).hidden = !rows.length && id !== "findings";

  function drawRow(row) {
    let open = null;
    const toggle = (event) => {
      if (open) open.remove();
      open = open ? null : el("tr", el("td"), el("td", expand(row), { colSpan: columns.length - 1 }));
      if (open) tr.after(open);
      event.currentTarget.ariaExpanded = Boolean(open);
    };
    const tr = el("tr", columns.map((column) => el("td", (column.draw ?? column.key)(row, toggle))));
    return tr;
  }
  function draw() {
    const first = page * pageSize, last = Math.min(first + pageSize, shown.length);
    body.replaceChildren(...shown.slice(first, last).map(drawRow));
    tally.textContent = !rows.length ? "none" : shown.length === rows.length ? number(rows.length) : `${number(shown.length)} of ${number(rows.length)}`;
    position.textContent = `${number(first + 1)} to ${number(last)}`;
    [back.disabled, next.disabled] = [page === 0, last === shown.length];
    [frame.hidden, pager.hidden] = [!shown.length, shown.length <= pageSize];
  }
  function update() {
    [shown, page] = [rows.filter(matches), 0];
    draw();
  }
  return update;
}

const text = (name, field, width) => ({ name, width, key: (row) => row[field] ?? "" });
const mono = (name, field, width) => ({ ...text(name, field, width), draw: (row) => el("span.mono", row[field]) });
const statusColumn = { name: "Status", width: "106px", key: (row) => -RANK[row.status], draw: (row) => badge(row.status) };
const clusterColumn = text("Cluster", "cluster", "9%");
const hostColumn = text("Host", "host", clusters.length ? "8%" : "11%");
const findingColumns = (name) => [
  hostColumn, mono("Path", "path", "25%"), text("Reason", "reason", "116px"), { ...text(name, "message"), draw: (f) => [f.message, fixLine(f.fix)] },
];
const tables = [
  table("findings", "Findings", [...report.findings], 10, [statusColumn, ...findingColumns("What is wrong, and the command that fixes it")]),
  table("certificates", "Certificates", [...certs], 50, [
    statusColumn, hostColumn,
    { ...text("Path", "path", "29%"), draw: (c, onclick) => [el("button.link.mono", c.path, { onclick, ariaExpanded: false }), c.part && el("span.quiet", " " + c.part)] },
    { name: "Subject", key: (c) => commonName(c.subject) }, { name: "Issuer", key: (c) => commonName(c.issuer) }, text("Kind", "kind", "64px"),
    { name: "Expires", width: "100px", key: (c) => c.expires.slice(0, 10) }, { name: "Left", width: "110px", key: (c) => c.left, draw: (c) => span(c.left) },
  ], details),
  table("listeners", "Listeners", [...report.listeners], 10, [
    statusColumn, hostColumn, mono("Address", "address"), text("Service", "service"), text("State", "state"), mono("Should serve", "path", "29%"),
  ]),
  table("notes", "Notes", [...report.notes], 10, findingColumns("Note")),
];

// A pick is a set of certificates from a chart, with all else that is about their files.
function pick(label, list) {
  const chosen = new Set(list), places = new Set(list.map(place));
  return { label, has: (row) => (row.kind ? chosen.has(row) : places.has(place(row))) };
}

function refresh() {
  filter.words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  filter.cluster = $("cluster").value;
  filter.host = $("host").value;
  filter.status = $("status").value;
  $("clear").hidden = !(filter.words.length || filter.cluster || filter.host || filter.status || filter.pick);
  $("clear").textContent = "Clear " + visible(filter.pick?.label ?? "filters");
  for (const update of tables) update();
}

function show(section, chosen = null, status = "", cluster = "") {
  [filter.pick, $("search").value, $("cluster").value, $("host").value, $("status").value] = [chosen, "", cluster, "", status];
  refresh();
  if (section) $(section).scrollIntoView();
}

function wireControls() {
  // Hosts of different clusters may share a name, so there the search finds them.
  for (const [id, list] of [["cluster", clusters], ["host", clusters.length ? [] : report.hosts]]) {
    for (const { name, status } of list) $(id).append(el("option", name + (status === "ok" ? "" : ` (${status})`), { value: name }));
    $(id).hidden = !list.length;
  }
  for (const id of ["search", "cluster", "host", "status"]) $(id).addEventListener("input", refresh);
  $("clear").onclick = () => show();
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === $("search")) return;
    event.preventDefault();
    $("search").focus();
  });
  const dark = matchMedia("(prefers-color-scheme: dark)"), theme = document.documentElement.classList;
  dark.onchange = () => theme.toggle("dark", dark.matches);
  dark.onchange();
  $("theme").onclick = () => theme.toggle("dark");
}

wireControls();
drawHeader();
drawClusters();
drawTimeline();
drawTree();
refresh();
$("charts").hidden = !certs.length;
document.querySelector("main").hidden = false;
