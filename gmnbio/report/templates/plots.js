// The explorer's scatter plots, drawn by Plotly. They take a "variable": a column, or a feature's values.

const [INK, ACCENT, FAINT, RING] = ["#22303c", "#1f6f8b", "#dde3e8", "#d1495b"];
const FEATURE_COLOURS = [[0, "#d9dee3"], [0.35, "#f4a259"], [0.7, "#c8403a"], [1, "#4d0f3d"]];
const [LEAST_WIDTH, PLOT_HEIGHT] = [240, 400];
// Half the width of an A4 page's text.
const PRINTED_WIDTH = 335;
// A legend's entry in pixels, and the rows after which it scrolls.
const [KEY_WIDTH, LETTER_WIDTH, ROW_HEIGHT, MOST_LEGEND_ROWS] = [45, 7, 19, 18];
const byTouch = matchMedia("(pointer: coarse)").matches;

// Plotly reads some HTML in every label, and TeX between dollar signs.
function plain(text, most = 48) {
  // The end stays, where numbered names differ.
  const head = Math.floor(most / 2);
  const cut = text.length > most ? `${text.slice(0, head)}\u2026${text.slice(head + 1 - most)}` : text;
  return cut.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function axis(name, more) {
  const lines = { showgrid: false, zeroline: false, showline: true, linecolor: INK, ticks: "outside", ticklen: 3 };
  return { title: { text: plain(name), standoff: 6 }, type: "linear", automargin: true, ...lines, ...more };
}

function dotTrace(rows, x, y, names, marker, more) {
  const size = Math.min(8, Math.max(3.5, 150 / Math.sqrt(names.length)));
  return {
    mode: "markers",
    x: rows.map(x),
    y: rows.map(y),
    customdata: rows,
    text: rows.map((row) => plain(names[row])),
    hoverinfo: "text",
    showlegend: false,
    marker: { size, ...marker },
    ...more,
  };
}

// A trace for each group; the rows with none are grey and lie underneath.
function groupTraces(rows, x, y, names, { groups, colours, values }, opacity) {
  return [null, ...groups].flatMap((group, code) => {
    const own = rows.filter((row) => values[row] === code);
    const legend = { name: plain(group ?? "none", 24), legendgroup: `group ${group}`, showlegend: groups.length > 1 };
    // With many groups the colours repeat.
    legend.hovertemplate = `%{text}<br>${plain(group ?? "none")}<extra></extra>`;
    return own.length ? [dotTrace(own, x, y, names, { color: colours[code - 1] ?? FAINT, opacity }, legend)] : [];
  });
}

function scaleTraces(rows, x, y, names, variable) {
  const known = rows.filter((row) => variable.at(row) !== null);
  // A gene is seen in few cells, and those must not lie under the rest.
  if (variable.role === "feature") known.sort((a, b) => variable.at(a) - variable.at(b));
  const colorbar = { title: { text: plain(variable.unit ?? variable.name), side: "right" }, thickness: 12, len: 0.85, outlinewidth: 0 };
  const marker = { color: known.map(variable.at), colorscale: "Viridis", colorbar, ...variable.scale };
  const unknown = rows.filter((row) => variable.at(row) === null);
  return [dotTrace(unknown, x, y, names, { color: FAINT, symbol: "circle-open" }), dotTrace(known, x, y, names, marker)];
}

// A legend stands beside the plot if it takes a quarter of the width at most, and else adds rows below it.
function legendLayout(traces, title, width) {
  const letters = traces.filter((trace) => trace.showlegend).map(({ name }) => name.replace(/&#\d+;/g, " ").length);
  const entry = KEY_WIDTH + LETTER_WIDTH * Math.max(0, ...letters);
  const legend = { itemsizing: "constant", traceorder: "normal", title: { text: title ?? "", side: "top" } };
  if (entry <= width / 4 && letters.length <= MOST_LEGEND_ROWS) {
    return { height: PLOT_HEIGHT, showlegend: letters.length > 0, legend };
  }
  const rows = Math.ceil(letters.length / Math.max(1, Math.floor((0.85 * width) / entry))) + (title ? 2 : 1);
  const maxheight = ROW_HEIGHT * Math.min(rows, MOST_LEGEND_ROWS);
  // Placed by the axes: Plotly never gives back the room of a legend that was placed by its container.
  const below = { orientation: "h", x: 0, y: -0.14, yanchor: "top", maxheight };
  return { height: PLOT_HEIGHT + maxheight, showlegend: true, legend: { ...legend, ...below } };
}

function showPlot(figure, onPick) {
  const holder = figure.querySelector(".plot");
  const config = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
  const fit = (traces, legendTitle) => {
    const width = Math.max(figure.clientWidth, LEAST_WIDTH);
    holder.style.setProperty("--printed", PRINTED_WIDTH / width);
    return { width, ...legendLayout(traces, legendTitle, width) };
  };
  // Without the ring, which means nothing away from the page.
  offerFigure(figure, () => {
    const { data, layout } = holder;
    return Plotly.toImage({ data, layout: { ...layout, shapes: [] } }, { format: "svg", width: layout.width, height: layout.height });
  });
  addEventListener("resize", () => {
    if (holder.layout && !matchMedia("print").matches && holder.layout.width !== figure.clientWidth) {
      Plotly.relayout(holder, fit(holder.data, holder.layout.legend.title.text));
    }
  });
  return {
    async draw(traces, { legendTitle, ...layout }, caption) {
      const isNew = !holder.layout;
      figure.querySelector("figcaption span").textContent = holder.ariaLabel = caption;
      await Plotly.react(holder, traces, {
        ...fit(traces, legendTitle),
        font: { family: "system-ui, sans-serif", size: 12, color: INK },
        margin: { l: 30, r: 10, t: 28, b: 36 },
        hovermode: "closest",
        hoverlabel: { bgcolor: INK, font: { color: "white" } },
        // A finger that starts on a plot must still scroll the page.
        dragmode: byTouch ? false : "zoom",
        ...layout,
        title: { text: plain(layout.title), x: 0, xref: "paper", font: { size: 14 } },
      }, config);
      if (isNew) holder.on("plotly_click", ({ points }) => points[0].customdata >= 0 && onPick(points[0].customdata));
    },
    // A ring round a point, or a line where only its x is known. It is moved without drawing the dots again.
    mark(x, y) {
      const line = { color: RING, width: 2 };
      const ring = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", xanchor: x, yanchor: y, x0: -8, x1: 8, y0: -8, y1: 8 };
      const shape = y === undefined ? { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1 } : ring;
      return Plotly.relayout(holder, { shapes: x === null || y === null ? [] : [{ ...shape, line }] });
    },
  };
}
