"use strict";

/* Airflow marks its own page with the theme. Opened outside it, a page goes by the stored choice. */
const isFramed = window.parent !== window;
function followTheme() {
  const stored = localStorage.getItem("theme");
  const isDark = isFramed
    ? parent.document.documentElement.classList.contains("dark")
    : stored === "dark" || (stored !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  document.documentElement.classList.toggle("dark", isDark);
  /* A report is in a sandbox, and cannot look for itself. */
  document.querySelector("iframe")?.contentWindow.postMessage({ isDark }, "*");
}
followTheme();
addEventListener("message", ({ data }) => data === "theme?" && followTheme());
if (isFramed) new MutationObserver(followTheme).observe(parent.document.documentElement, { attributes: true });

/* A plugin's frame may not load a new top page, so a link to a task goes through Airflow's own router. */
addEventListener("click", (event) => {
  const link = event.target.closest("a.task");
  if (!link || !isFramed || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  parent.history.pushState({}, "", link.href);
  parent.dispatchEvent(new PopStateEvent("popstate"));
});

/* On a phone Airflow keeps its grid beside a run's tab, of which little is then in view. It takes the screen instead. */
function takeTheScreen() {
  const back = document.querySelector(".back");
  const run = isFramed && parent.location.pathname.match(/^(.*\/runs\/[^/]+)\/plugin\//);
  if (!run) return;
  back.hidden = !parent.matchMedia("(max-width: 800px)").matches;
  back.href = run[1];
  Object.assign(frameElement.style, { position: back.hidden ? "" : "fixed", inset: 0, zIndex: 1300 });
}

/* Numbers go by their value, and empty cells stay last. */
const collator = new Intl.Collator(undefined, { numeric: true });
function sortBy(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const values = new Map([...body.rows].map((row) => [row, valueOf(row.cells[heading.cellIndex])]));
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  const rows = [...values].sort(([, a], [, b]) => (a === "") - (b === "") || direction * compare(a, b));
  body.append(...rows.map(([row]) => row));
}

function valueOf(cell) {
  const text = cell?.dataset.sort ?? cell?.textContent.trim().replace(/^NULL$/, "") ?? "";
  return /^-?\d+(,\d{3})*(\.\d+)?$/.test(text) ? Number(text.replaceAll(",", "")) : text;
}

addEventListener("input", ({ target }) => {
  if (!target.dataset.filters) return;
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of document.querySelectorAll(`${target.dataset.filters} tbody tr`)) {
    const text = [...row.cells].filter((cell) => !cell.querySelector("svg")).map((cell) => cell.textContent).join(" ");
    row.hidden = !words.every((word) => text.toLowerCase().includes(word));
  }
});

/* A word may be in a column or in its table's name, so that "sales price" finds one table's price. */
function searchCatalogue(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasAll = (text) => words.every((word) => text.toLowerCase().includes(word));
  const textIn = (part) => [...part.querySelectorAll("[data-searched]")].map((one) => one.textContent).join(" ");
  const entries = [...document.querySelectorAll(".entry")];
  for (const entry of entries) {
    const rows = [...entry.querySelectorAll("tbody tr")];
    const found = rows.filter((row) => hasAll(`${row.id} ${textIn(row)}`));
    for (const row of rows) row.hidden = found.length > 0 && !found.includes(row);
    entry.hidden = !found.length && !hasAll(textIn(entry));
    entry.open = words.length > 0 && !entry.hidden;
  }
  const status = document.getElementById("found");
  const count = entries.filter((entry) => !entry.hidden).length;
  status.textContent = (words.length ? `${count} of ` : "") + status.dataset.all;
}
addEventListener("input", ({ target }) => target.id === "find" && searchCatalogue(target.value));

/* The table or column that a link names may be closed, or hidden by the search. */
function showInCatalogue(hash) {
  const part = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!part?.closest(".entry")) return;
  const search = document.getElementById("find");
  if (search.value) searchCatalogue((search.value = ""));
  document.querySelector(".chosen")?.classList.remove("chosen");
  part.classList.add("chosen");
  part.closest(".entry").open = true;
  part.scrollIntoView({ block: part.matches("tr") ? "center" : "start" });
}
addEventListener("hashchange", () => showInCatalogue(location.hash));
addEventListener("DOMContentLoaded", () => showInCatalogue(location.hash));
addEventListener("click", ({ target }) => target.matches(".entry a") && target.hash === location.hash && showInCatalogue(target.hash));

function reachable(table, edges, from, to) {
  const found = new Set([table]);
  for (const name of found) edges.filter((edge) => edge.dataset[from] === name).forEach((edge) => found.add(edge.dataset[to]));
  return found;
}

function trace(graph, table) {
  const edges = [...graph.querySelectorAll(".edge")];
  const above = reachable(table, edges, "target", "source");
  const below = reachable(table, edges, "source", "target");
  for (const part of graph.querySelectorAll(".node, .edge")) {
    const { table: name, source, target } = part.dataset;
    const isRelated = name ? above.has(name) || below.has(name) : above.has(target) || below.has(source);
    part.classList.toggle("faded", Boolean(table) && !isRelated);
  }
}

addEventListener("DOMContentLoaded", () => {
  takeTheScreen();
  if (isFramed) parent.addEventListener("resize", takeTheScreen);
  addEventListener("pagehide", () => isFramed && parent.removeEventListener("resize", takeTheScreen));
  for (const heading of document.querySelectorAll(".sortable th:not([data-unsorted])")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sortBy(heading));
    heading.append(button);
  }
  const graph = document.querySelector(".graph");
  for (const type of ["mouseover", "mouseleave", "focusin"]) {
    graph?.addEventListener(type, (event) => trace(graph, event.target.closest(".node")?.dataset.table));
  }
  /* A task's link names its table after the # of Airflow's address. */
  const step = document.getElementById((location.hash || parent.location.hash).slice(1));
  if (step?.matches(".step") && !step.open) {
    step.open = true;
    step.scrollIntoView({ block: "nearest" });
  }
});
