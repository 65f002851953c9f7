"use strict";

const table = new Table(document.getElementById("rows"));

/* The place in a drill-down is in the address, as #/2/0, so that the browser's Back button goes up a level. */
function trail() {
  const steps = [{ view: table.firstView, href: "#/", name: "All" }];
  for (const place of location.hash.match(/\d+/g) ?? []) {
    const { view, href } = steps.at(-1);
    const row = view.rows[place];
    if (!row?.below) break;
    steps.push({ view: row.below, href: `${href}${place}/`, name: row.cells[0].text });
  }
  return steps;
}

function linksOf({ view, href }) {
  return (place) => view.rows[place]?.below && `${href}${place}/`;
}

function showChart() {
  const here = trail().pop();
  const section = document.getElementById("chart");
  section.hidden = !here.view.chart;
  if (here.view.chart) drawChart(section, here.view.chart, linksOf(here));
}

function show() {
  const steps = trail();
  const here = steps.pop();
  const { view, name } = here;
  const hint = view.next ? `Choose a ${view.headings[0].text.toLowerCase()} to see it by ${view.next}.` : "";
  const nav = document.querySelector("nav");
  nav.hidden = !table.firstView.next || !table.firstView.rows.length;
  nav.replaceChildren(
    ...steps.flatMap((step) => [element("a", { href: step.href }, step.name), element("small", {}, "›")]),
    element("span", { ariaCurrent: "location" }, name),
    element("span", { className: "remark" }, hint),
  );
  table.show(view, linksOf(here));
  showChart();
}

for (const section of document.querySelectorAll(".extra")) {
  const extra = new Table(section);
  extra.show(extra.firstView);
}
addEventListener("hashchange", show);
addEventListener("themechange", showChart);
show();
