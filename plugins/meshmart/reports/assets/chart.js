"use strict";

const COLOURS = ["#2a7ab0", "#e9a23b", "#3f9c7a", "#b5567c", "#7a6bbd", "#7d8b99"];

Object.assign(Chart.defaults, { animation: false, locale: "en", maintainAspectRatio: false });
Object.assign(Chart.defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 13 });

/* A canvas knows no style sheet, so its colours are read from what the sheet has coloured. */
function pageColours() {
  const style = (selector) => getComputedStyle(document.querySelector(selector));
  return { ink: style("body").color, muted: style(".remark").color, line: style("#chart").borderTopColor };
}

/* Chart.js has no error bars of its own. */
function intervalLines(spec) {
  const [low, high] = spec.interval;
  return {
    id: "intervals",
    afterDatasetsDraw(chart) {
      const { ctx } = chart;
      const scale = spec.isRanked ? chart.scales.x : chart.scales.y;
      const point = (along, across) => (spec.isRanked ? [along, across] : [across, along]);
      ctx.save();
      Object.assign(ctx, { strokeStyle: pageColours().ink, lineWidth: 1.5 });
      ctx.beginPath();
      chart.getDatasetMeta(0).data.forEach((bar, index) => {
        const ends = [low.numbers[index], high.numbers[index]];
        if (ends.includes(null)) return;
        const [from, to] = ends.map((end) => scale.getPixelForValue(end));
        const middle = spec.isRanked ? bar.y : bar.x;
        ctx.moveTo(...point(from, middle));
        ctx.lineTo(...point(to, middle));
        for (const end of [from, to]) {
          ctx.moveTo(...point(end, middle - 5));
          ctx.lineTo(...point(end, middle + 5));
        }
      });
      ctx.stroke();
      ctx.restore();
    },
  };
}

function axes(spec) {
  const ends = spec.interval.flatMap((end) => end.numbers);
  const amounts = {
    stacked: spec.isStacked,
    beginAtZero: true,
    suggestedMin: Math.min(0, ...ends),
    suggestedMax: Math.max(0, ...ends),
    border: { display: false },
    grid: { color: pageColours().line },
    ticks: { maxTicksLimit: 7, maxRotation: 0, format: spec.isPercent ? { style: "percent" } : {} },
  };
  const names = { stacked: spec.isStacked, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 12 } };
  if (!spec.isRanked) return { x: names, y: amounts };
  names.ticks = {
    autoSkip: false,
    // A long name would push the bars off a phone. The tooltip and the table have it whole.
    callback(index) {
      const letters = [...spec.labels[index]];
      const room = Math.floor(this.chart.width / 20);
      return letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : spec.labels[index];
    },
  };
  return { x: amounts, y: names };
}

/* `linkTo` gives the address of the view below a part, if it has one. */
function drawChart(section, spec, linkTo) {
  const canvas = section.querySelector("canvas");
  Chart.getChart(canvas)?.destroy();
  Chart.defaults.color = pageColours().muted;
  section.querySelector("h2").textContent = spec.title;
  section.querySelector(".remark").textContent = spec.remark;
  canvas.setAttribute("aria-label", spec.title);
  const barsEach = spec.isStacked ? 1 : spec.series.length;
  const height = spec.isRanked ? Math.max(150, 50 + spec.labels.length * (10 + 18 * barsEach)) : 270;
  canvas.parentElement.style.height = `${height}px`;
  const linkOf = ([bar]) => bar && linkTo(spec.places[bar.index]);
  new Chart(canvas, {
    type: spec.kind,
    data: {
      labels: spec.labels,
      datasets: spec.series.map((series, index) => ({
        label: series.label,
        data: series.numbers,
        backgroundColor: COLOURS[index % COLOURS.length],
        borderColor: COLOURS[index % COLOURS.length],
        borderRadius: 3,
        maxBarThickness: spec.isRanked ? 28 : 96,
      })),
    },
    plugins: spec.interval.length ? [intervalLines(spec)] : [],
    options: {
      indexAxis: spec.isRanked ? "y" : "x",
      interaction: { mode: "index", axis: spec.isRanked ? "y" : "x", intersect: false },
      scales: axes(spec),
      onHover: (_, bars) => (canvas.style.cursor = linkOf(bars) ? "pointer" : ""),
      onClick(_, bars) {
        if (linkOf(bars)) location.hash = linkOf(bars);
      },
      plugins: {
        legend: { display: spec.series.length > 1, align: "end", labels: { boxWidth: 12 } },
        tooltip: {
          callbacks: {
            label: (item) => `${item.dataset.label}: ${spec.series[item.datasetIndex].texts[item.dataIndex]}`,
            afterLabel: (item) => spec.interval.map((end) => `${end.label}: ${end.texts[item.dataIndex]}`),
          },
        },
      },
    },
  });
}
