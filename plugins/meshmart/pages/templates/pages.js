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
