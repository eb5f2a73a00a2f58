// Works the two pages of test_page.py as a reader would, and says what they showed.
(small, large) => {
  const all = (page, selector) => [...page.document.querySelectorAll(selector)];
  const one = (page, selector) => page.document.querySelector(selector);
  const texts = (page, selector) => all(page, selector).map((each) => each.textContent);
  const rows = (page, selector) => all(page, selector).map((row) => [...row.cells].map((cell) => cell.textContent));
  const set = (page, selector, property, value) => {
    one(page, selector)[property] = value;
    one(page, selector).dispatchEvent(new page.Event("input"));
  };
  const press = (page, selector, key) => {
    one(page, selector).focus();
    page.document.activeElement.dispatchEvent(new page.KeyboardEvent("keydown", { key }));
  };
  const seen = {
    fetched: [small, large].flatMap((page) => page.performance.getEntriesByType("resource")),
    foreignElements: all(small, "img, script").length - 2,
    configurations: texts(small, "#run option"),
    tenants: texts(small, "#shares h3"),
    smallCause: texts(small, "#pending summary")[0],
    comparison: rows(small, "#figures tbody tr"),
    jobs: rows(small, "#jobs tr"),
    tiles: { busiest: texts(small, ".cell") },
    cells: all(large, ".cell").length,
    cellWidth: one(large, ".cell").offsetWidth,
    mapHeight: one(large, "#map").offsetHeight,
    scrollsSideways: large.document.documentElement.scrollWidth > large.innerWidth,
    groups: texts(large, "#map h3"),
    legend: texts(large, "#legend li"),
    causes: texts(large, "#pending summary"),
    colours: {},
  };

  set(small, "#run", "selectedIndex", 1);
  seen.tiles.second = texts(small, ".cell");
  set(small, "#moment", "selectedIndex", 2);
  seen.tiles.end = texts(small, ".cell");
  seen.shareCaptions = ["Home", "End"].map((key) => {
    press(small, "#shares svg", key);
    return texts(small, "#shares figcaption")[0];
  });
  seen.timeline = texts(small, "#timeline figcaption");
  press(small, "#timeline svg", "End");
  seen.timeline.push(texts(small, "#timeline figcaption")[0]);
  seen.hidden = all(large, "section[hidden]").map((section) => section.id);

  press(large, "#map", "Home");
  seen.firstReadout = texts(large, "#node-readout")[0];
  seen.walk = ["ArrowRight", "ArrowLeft", "PageDown", "End", "PageUp", "PageUp"].map((key) => {
    press(large, "#map", key);
    return texts(large, "#node-readout b")[0];
  });
  const above = one(large, ".current");
  press(large, "#map", "ArrowDown");
  const below = one(large, ".current");
  seen.downIsBelow = below.offsetLeft === above.offsetLeft && below.offsetTop > above.offsetTop;
  set(large, "#filter", "value", "n499");
  seen.filtered = all(large, ".cell").length;

  for (const theme of ["light", "dark"]) {
    set(small, "#theme", "value", theme);
    seen.colours[theme] = all(small, '.swatch[class*="load-"]').map((swatch) => {
      const style = small.getComputedStyle(swatch);
      return [style.backgroundColor, style.color].map((colour) => colour.match(/\d+/g).map(Number));
    });
  }
  return seen;
}
