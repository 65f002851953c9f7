"use strict";

/* Users' text only ever enters the page as text nodes, which is what append makes of a string. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const collator = new Intl.Collator("en", { numeric: true });

/* So that "creme" finds Crème, and 4321 finds 4,321. */
function plain(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/(\d),(?=\d)/g, "$1").toLowerCase();
}

/* Empty cells go last in either direction. */
function compareCells(a, b, direction) {
  if (a.isEmpty || b.isEmpty) return Boolean(a.isEmpty) - Boolean(b.isEmpty);
  if ("number" in a && "number" in b) return direction * (a.number - b.number);
  return direction * (collator.compare(a.text, b.text) || collator.compare(a.id ?? "", b.id ?? ""));
}

/* Sorts and searches all of a view's rows, and draws only as many as the reader has asked for. */
class Table {
  constructor(section) {
    this.find = (selector) => section.querySelector(selector);
    this.firstView = JSON.parse(this.find("script").textContent);
    this.pageRows = Number(this.find(".more").dataset.rows);
    this.find("input").addEventListener("input", () => this.drawRows(this.pageRows));
    this.find(".more").addEventListener("click", () => this.drawRows(this.limit * 4));
  }

  show(view, linkTo) {
    Object.assign(this, { view, linkTo, sorted: null });
    this.find("input").value = "";
    this.find(".tools").hidden = view.rows.length <= 15;
    this.find(".limits").textContent = [view.noChart, view.noTotal, view.cut].filter(Boolean).join(" ");
    this.texts = view.rows.map((row) => plain(row.cells.map((cell) => `${cell.text} ${cell.id ?? ""}`).join(" ")));
    const headings = view.headings.map((heading, column) => {
      const button = element("button", { type: "button" }, heading.text);
      button.addEventListener("click", () => this.sortBy(column));
      return element("th", { className: heading.style, scope: "col" }, button);
    });
    this.find("thead tr").replaceChildren(...headings);
    this.drawRows(this.pageRows);
  }

  sortBy(column) {
    const first = this.view.headings[column].style === "amount" ? -1 : 1;
    const direction = this.sorted?.column === column ? -this.sorted.direction : first;
    this.sorted = { column, direction };
    this.find("[aria-sort]")?.removeAttribute("aria-sort");
    this.find("thead tr").children[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    this.drawRows(this.limit);
  }

  line({ cells, isSubtotal }, href) {
    const drawn = cells.map((cell, column) => {
      const text = href && column === 0 ? element("a", { href }, cell.text) : cell.text;
      const id = cell.id ? [" ", element("small", {}, cell.id)] : [];
      const heading = this.view.headings[column];
      const made = element("td", { className: heading.style }, text, ...id);
      made.dataset.heading = heading.text;
      return made;
    });
    return element("tr", { className: isSubtotal ? "subtotal" : "" }, ...drawn);
  }

  drawRows(limit) {
    this.limit = limit;
    const { rows, total } = this.view;
    const words = plain(this.find("input").value).split(/\s+/).filter(Boolean);
    const places = [...rows.keys()].filter((place) => words.every((word) => this.texts[place].includes(word)));
    if (this.sorted) {
      const { column, direction } = this.sorted;
      // Subtotals would otherwise head every list of the largest.
      const byKind = (a, b) => Boolean(rows[a].isSubtotal) - Boolean(rows[b].isSubtotal);
      places.sort((a, b) => byKind(a, b) || compareCells(rows[a].cells[column], rows[b].cells[column], direction));
    }
    const lines = places.slice(0, limit).map((at) => this.line(rows[at], rows[at].below && this.linkTo(at)));
    this.find("tbody").replaceChildren(...lines);
    // Under a search, the total of all rows would be taken for that of the rows found.
    this.find("tfoot").replaceChildren(...(total && !words.length ? [this.line({ cells: total })] : []));
    const shown = lines.length < places.length ? `${lines.length.toLocaleString("en")} of ` : "";
    this.find(".count").textContent = `${shown}${places.length.toLocaleString("en")} row${places.length === 1 ? "" : "s"}`;
    this.find(".more").hidden = !shown;
    this.find(".none").hidden = places.length > 0 || !words.length;
  }
}
