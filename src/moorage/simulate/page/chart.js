
// Series over time, read by pointer or keyboard. `areas` and `lines` are keyed by their style.
// `describe` words the figures that its argument picks from the series.
function stepChart({ title, label, times, limit, format, areas, lines = {}, describe }) {
  const steps = times.length - 1;
  const y = (value) => (1 - Math.min(value / limit, 1)).toFixed(4);
  const stairs = (values) => values.map((value, step) => `V${y(value)}H${step + 1}`).join("");
  const area = ([style, values]) => svg("path", { class: style, d: `M0 1${stairs(values)}V1Z` });
  const line = ([style, values]) => svg("path", { class: style, d: `M0 ${y(values[0])}${stairs(values)}` });
  const cursor = svg("path", { class: "cursor" });
  const overall = `On average: ${describe(mean)}`;
  const caption = html("figcaption", {}, overall);
  const plot = svg("svg",
    { viewBox: `0 0 ${steps} 1`, preserveAspectRatio: "none", tabindex: 0, role: "slider",
      "aria-label": label, "aria-valuemin": 0, "aria-valuemax": steps - 1,
      "aria-valuenow": 0, "aria-valuetext": overall },
    Object.entries(areas).map(area), Object.entries(lines).map(line), cursor);
  let at = 0;
  const point = (step) => {
    at = clamp(step, 0, steps - 1);
    caption.textContent = `At ${times[at]}: ${describe((values) => values[at])}`;
    cursor.setAttribute("d", `M${at + 0.5} 0V1`);
    filled(plot, { "aria-valuenow": at, "aria-valuetext": caption.textContent }, []);
  };
  const leave = () => {
    caption.textContent = overall;
    cursor.removeAttribute("d");
  };
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    point(Math.floor(((event.clientX - box.left) / box.width) * steps));
  });
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: steps }[event.key];
    if (step === undefined || event.altKey) return;
    event.preventDefault();
    point(step);
  });
  for (const type of ["pointerleave", "blur"]) plot.addEventListener(type, leave);
  const axis = (name, marks) => html("div", { class: `axis ${name}` }, marks.map((mark) => html("span", {}, mark)));
  return html("figure", {}, html("h3", {}, title),
    html("div", { class: "chart" }, axis("y", [limit, limit / 2, 0].map((mark) => format(mark))), plot,
      axis("x", [0, 0.25, 0.5, 0.75, 1].map((part) => times[part * steps]))),
    caption);
}
