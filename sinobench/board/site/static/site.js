"use strict";
// Names come from plugins, so they reach the page only as text, never as markup.

const all = (root, selector) => [...root.querySelectorAll(selector)];

/** A heading sorts each track, or both together, best first and then the reverse. */
function sortable(table) {
  const joint = document.getElementById("joint");
  const headings = all(table, "th[data-order]");
  const rows = all(table, "tbody tr:not(.group)").map((row) => [row, row.parentNode]);
  const opposite = { ascending: "descending", descending: "ascending", other: "other" };
  let [chosen, sign] = [headings[0], 1];

  function sort() {
    for (const heading of headings) heading.ariaSort = null;
    chosen.ariaSort = sign > 0 ? chosen.dataset.order : opposite[chosen.dataset.order];
    chosen.dataset.first = sign > 0 ? "▼ best first" : "▲ worst first";
    const key = ([row]) => sign * (row.cells[chosen.cellIndex].dataset.key ?? sign * Infinity);
    for (const [row, body] of rows.sort((a, b) => key(a) - key(b) || 0)) {
      (joint.checked && !body.matches(".reference") ? table.tBodies[0] : body).append(row);
    }
  }
  for (const heading of headings) {
    heading.addEventListener("click", () => {
      [chosen, sign] = [heading, heading === chosen ? -sign : 1];
      sort();
    });
  }
  joint.addEventListener("change", sort);
  addEventListener("pageshow", sort);
}

/** Pointing at a series or its label, or focusing the label, fades the others. */
function highlighting(plot) {
  const show = (target) => {
    const chosen = target?.closest("[data-series]")?.dataset.series;
    for (const part of all(plot, "[data-series]")) {
      part.classList.toggle("faded", Boolean(chosen) && part.dataset.series !== chosen);
    }
  };
  for (const type of ["pointerover", "focusin"]) plot.addEventListener(type, (e) => show(e.target));
  for (const type of ["pointerleave", "focusout"]) plot.addEventListener(type, () => show(null));
}

/** The address keeps the choices. Each picture has its own element, so none is ever mislabelled. */
function viewer(form) {
  const cases = all(document, ".case");
  const keep = () => history.replaceState(null, "", `#${new URLSearchParams(new FormData(form))}`);

  function show(wanted) {
    const changes = [];
    const find = (name, values) =>
      values.find((v) => v === wanted.get(name)) ?? values.find((v) => v.startsWith(`${wanted.get(name)} (`));
    function choose(name, values, fallback = values[0]) {
      const select = form.elements[name], asked = wanted.get(name), found = find(name, values);
      select.replaceChildren(...[...new Set(values)].map((value) => new Option(value, value)));
      select.value = found ?? fallback;
      if (asked && !found) changes.push(`There are no pictures of ${asked} here, so this is ${fallback}.`);
      return select.value;
    }
    const scenario = choose("scenario", cases.map((each) => each.dataset.scenario));
    const slices = cases.filter((each) => each.dataset.scenario === scenario);
    const names = slices.map((each) => each.dataset.slice);
    const study = `${wanted.get("slice")?.split(", slice")[0]},`;
    const shown = slices[names.indexOf(choose("slice", names, names.find((n) => n.startsWith(study))))];
    const figures = all(shown, "figure:not([data-method=''])");
    const methods = figures.map((figure) => figure.dataset.method);
    const b = choose("b", methods, methods.find((m) => m !== find("a", methods)));
    const others = methods.filter((method) => method !== b);
    const a = choose("a", methods, others.find((m) => m === form.dataset.baseline) ?? others[0]);
    for (const each of cases) each.hidden = each !== shown;
    for (const each of figures) each.className = ["a", "b"][[a, b].indexOf(each.dataset.method)] ?? "off";
    document.getElementById("changed").textContent = changes.join(" ");
  }

  form.addEventListener("change", () => {
    show(new URLSearchParams(new FormData(form)));
    keep();
  });
  const follow = () => show(new URLSearchParams(location.hash.slice(1)));
  addEventListener("hashchange", () => (location.hash === "#content" ? keep() : follow()));
  follow();
}

all(document, "table.sortable").forEach(sortable);
all(document, ".plot").forEach(highlighting);
all(document, "#viewer").forEach(viewer);
// Otherwise a cell that is half under the column of names stays there.
addEventListener("keyup", (e) => e.key === "Tab" && e.target.closest("th, td")?.scrollIntoView({ block: "nearest" }));
