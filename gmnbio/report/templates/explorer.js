// The explorer: a map of the samples, a variable along the order, the search box and the tables.

// More rows of groups than this have no room for their names, which pointing at a dot still shows.
const MOST_NAMED_ROWS = 30;

async function unpackFeatures(packed) {
  const names = await Promise.all(packed.names.map(unpackArray));
  const blocks = packed.values.map((block) => ({ ...block, row: unpackLevels(block) }));
  const curves = packed.curves && unpackLevels(packed.curves);
  const read = async (number) => {
    const block = blocks.findLast(({ first }) => first <= number);
    const values = await block.row(number - block.first);
    const { grid, lineages, count } = packed.curves ?? {};
    const joined = number < count ? await curves(number) : null;
    return {
      name: names[0][number],
      role: "feature",
      unit: packed.units[number] ?? packed.unit,
      inverted: packed.magnitudes.includes(number),
      length: block.length,
      at: (row) => (values[row] === null || row >= block.length ? null : +values[row].toPrecision(block.digits)),
      scale: { colorscale: FEATURE_COLOURS },
      curves: joined && lineages.map((name, i) => ({ name, x: grid, y: joined.slice(i * grid.length, (i + 1) * grid.length) })),
    };
  };
  return { names, read };
}

async function showExplorer(data) {
  const { nouns, planes } = data;
  const [dots, features] = await Promise.all([unpackTable(data.dots), data.features && unpackFeatures(data.features)]);
  const [ids, time, lineage] = ["id", "time", "lineage"].map(dots.withRole);
  const names = range(dots.length).map(ids.at);
  const dotOf = new Map(names.map((name, row) => [name, row]));
  const inOrder = range(dots.length).sort((a, b) => time.values[a] - time.values[b]);
  const [colourMenu, planeMenu] = [byId("colour"), byId("plane")];
  const variables = dots.columns.filter((column) => column.role !== "place" && column.role !== "id" && (column.digits || column.groups));
  const place = (table, axis) => table.columns.find(({ name, role }) => role === "place" && name === axis + planeMenu.value);
  const rowsOf = (variable) => range(variable.length ?? dots.length);
  const part = ({ length = dots.length }) =>
    length < data.placed ? ` A random ${counted(length)} of the ${counted(data.placed)} ${nouns.samples} are drawn.` : "";
  time.scale = { colorscale: data.timeColours, cmin: 0, cmax: 1 };

  const pickDot = (row) => select(dots, row);
  const map = showPlot(byId("map"), pickDot);
  const course = byId("course") && showPlot(byId("course"), pickDot);
  let [colour, followed, chosen, showColumn, goToFrame] = [time, null, null, null, null];

  function drawMap() {
    const plane = planes[planeMenu.value];
    const [x, y] = [place(dots, "x").at, place(dots, "y").at];
    const traces = (colour.groups ? groupTraces : scaleTraces)(rowsOf(colour), x, y, names, colour, 0.85);
    const bare = plane.scaled ? {} : { showticklabels: false, ticks: "" };
    // A zoom lasts until the embedding changes.
    const view = (i) => ({ ...bare, uirevision: plane.name, autorange: plane.inverted[i] ? "reversed" : true });
    const [xaxis, yaxis] = plane.axes.map((name, i) => axis(name, view(i)));
    const caption = `The ${nouns.samples}, coloured by ${colour.name}.${part(colour)}`;
    return map.draw(traces, { title: heading(colour), xaxis, yaxis }, caption);
  }

  function drawCourse() {
    const { groups, curves, name, values } = followed;
    // Groups stand in rows; the golden ratio spreads each row's dots evenly.
    const y = groups ? (row) => (values[row] ? values[row] + 0.6 * (((row * 0.618) % 1) - 0.5) : null) : followed.at;
    const rows = rowsOf(followed);
    const forks = data.lineageColours.length > 1;
    const traces = groups || forks
      ? groupTraces(rows, time.at, y, names, groups ? followed : lineage, curves ? 0.5 : 0.7)
      : [dotTrace(rows, time.at, y, names, { color: ACCENT, opacity: curves ? 0.35 : 0.7 })];
    curves?.forEach((curve, i) => {
      const line = { color: forks ? data.lineageColours[i] : INK, width: 3, shape: "spline" };
      const legend = { name: plain(curve.name, 24), legendgroup: `group ${curve.name}`, showlegend: forks };
      traces.push({ x: curve.x, y: curve.y, mode: "lines", line, hoverinfo: "skip", ...legend });
    });
    for (const trace of traces) trace.showlegend &&= !groups && !(curves && trace.mode === "markers");
    const named = groups?.length > MOST_NAMED_ROWS ? [] : groups;
    const scale = named
      ? { tickvals: named.map((_, i) => i + 1), ticktext: named.map((group) => plain(group, 18)) }
      : { autorange: followed.inverted ? "reversed" : true };
    const layout = {
      title: heading(followed),
      legendTitle: lineage.name,
      xaxis: axis(time.name, { range: [-0.02, 1.02] }),
      yaxis: axis(groups ? "" : (followed.unit ?? name), scale),
    };
    const lines = curves ? `, with its smooth curve${forks ? " in each lineage" : ""}` : "";
    const lacking = followed.role === "feature" && !curves && data.features.curves ? " It changes too little for this page to keep its curve." : "";
    return course.draw(traces, layout, `${layout.title} along the order${lines}.${lacking}${part(followed)}`);
  }

  async function mark() {
    const { table, row } = chosen;
    await map.mark(...["x", "y"].map((axis) => place(table, axis)?.at(row) ?? null));
    const height = table === dots && !followed?.groups ? followed?.at(row) : null;
    await course?.mark(table.withRole("time").at(row), Number.isFinite(height) ? height : undefined);
    const tells = ({ role, at, shown }) => role !== "place" && (role !== "fate" || at(row) >= 0.01) && (role !== "lineage" || shown);
    const known = table.columns.filter(tells).map((column) => [column, column.at(row)]);
    if (followed?.role === "feature" && height !== null) known.splice(2, 0, [followed, height]);
    describe(byId("details"), known);
    byId("unplaced").hidden = Boolean(place(table, "x"));
  }

  // Drawing takes turns, so that a slow answer never overwrites a later one.
  let queue = Promise.resolve();
  function inTurn(work) {
    byId("explorer").ariaBusy = true;
    const mine = (queue = queue.then(work).catch(reportError));
    return mine.then(() => mine === queue && (byId("explorer").ariaBusy = false));
  }

  function select(table, row, fromPlayer) {
    const dot = table === dots ? row : dotOf.get(table.withRole("id").at(row));
    chosen = dot === undefined ? { table, row } : { table: dots, row: dot };
    if (!fromPlayer) goToFrame?.(table.withRole("id").at(row), table.withRole("time").at(row));
    return inTurn(mark);
  }

  async function redraw(...drawings) {
    for (const draw of drawings) await draw();
    await mark();
  }

  function recolour(variable) {
    colour = variable;
    showColumn?.(variable);
    if (!course || variable === time) return redraw(drawMap);
    followed = variable;
    return redraw(drawMap, drawCourse);
  }

  const featureOption = make("option", { value: "feature" });
  let feature;
  async function readFeature(number) {
    feature = await features.read(number);
    featureOption.textContent = feature.name;
  }
  const pickFeature = (number) =>
    inTurn(async () => {
      await readFeature(number);
      colourMenu.value = "feature";
      await recolour(feature);
    });

  const optionsOf = (label, isAnnotation) => {
    const own = variables.filter(({ role, groups }) => (role === "annotation") === isAnnotation && (groups?.length ?? 2) > 1);
    const options = own.map((column) => make("option", { value: variables.indexOf(column) }, column.name));
    return options.length ? [make("optgroup", { label }, ...options)] : [];
  };
  colourMenu.append(...optionsOf("Results", false), ...optionsOf("Annotations", true));
  if (features) colourMenu.append(make("optgroup", { label: `${capital(nouns.feature)} (search for another)` }, featureOption));
  colourMenu.onchange = () => inTurn(() => recolour(variables[colourMenu.value] ?? feature));
  planeMenu.onchange = () => inTurn(() => redraw(drawMap));
  for (const plot of document.querySelectorAll(".plot")) {
    plot.onkeydown = (event) => {
      const at = chosen.table === dots ? inOrder.indexOf(chosen.row) : 0;
      const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: inOrder.length - 1 }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      if (to in inOrder) pickDot(inOrder[to]);
    };
  }

  chosen = { table: dots, row: inOrder[0] };
  await inTurn(async () => {
    if (features) await readFeature(0);
    followed = course && (feature ?? variables.find(({ role }) => role === "annotation") ?? lineage);
    await redraw(drawMap, ...(course ? [drawCourse] : []));
  });

  const samples = data.samples ? await unpackTable(data.samples) : dots;
  const sampleNames = samples === dots ? names : range(samples.length).map((row) => samples.withRole("id").at(row) ?? "");
  if (data.player) {
    const { ids: played, times } = data.player;
    const goTo = showPlayer(byId("player"), data.player, (frame) => {
      const row = sampleNames.indexOf(played[frame]);
      if (row >= 0) select(samples, row, true);
    });
    const nearest = (when) => range(times.length).reduce((a, b) => (Math.abs(times[b] - when) < Math.abs(times[a] - when) ? b : a));
    goToFrame = (name, when) => goTo(played.includes(name) ? played.indexOf(name) : nearest(when));
  }
  const revealing = (pick) => (number) => {
    pick(number);
    byId("explorer").scrollIntoView();
    byId("map").querySelector(".plot").focus({ preventScroll: true });
  };
  const pickSample = (row) => select(samples, row);
  const sources = [{ noun: nouns.sample, names: [sampleNames], pick: pickSample }];
  if (features) sources.unshift({ noun: nouns.feature, names: features.names, pick: pickFeature });
  showSearch(byId("search"), byId("matches"), sources);
  showColumn = showTable(byId("samples"), samples, { pick: revealing(pickSample), sortBy: samples.withRole("time") });

  for (const [id, packed] of Object.entries(data.tables)) {
    const table = await unpackTable(packed);
    // A feature is stored as its number, counted from 1.
    const numbers = table.columns[0].values;
    const values = Array.from(numbers, (number) => features.names[0][number - 1]);
    Object.assign(table.columns[0], { values, role: "id", digits: null, at: (row) => values[row] });
    showTable(byId(id), table, { pick: revealing((row) => pickFeature(numbers[row] - 1)) });
  }
}
