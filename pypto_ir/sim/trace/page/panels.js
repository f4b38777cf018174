// The views around the timeline. `choose({frames})` or `choose({tiles})` picks out the matching events in it.

const SLOT_HEIGHT = 22;

function link(node, choose, choice) {
  node.classList.add("link");
  node.onclick = () => choose(choice);
  return node;
}

function fill(id, ...children) {
  byId(id).replaceChildren(element("div", ...children));
}

function showNotices(launch, choose) {
  const findings = launch.findings.map(({ severity, kind, message, locations }) =>
    element(`div.notice.${severity}`, element("b", `${severity}: ${kind}: `), message,
      locations.map(({ frames, note }) => link(
        element("div", element("span.muted", `${placeName(launch, frames)} `),
          element("code", launch.lines[frames[0]].text.trim()), note && element("span.muted", ` · ${note}`)),
        choose, { frames }))));
  const cut = launch.dropped > 0 && element("div.notice", element("b", "The trace is cut at its cap. "),
    `It holds the first ${whole(launch.events.length)} events and leaves out ${whole(launch.dropped)}, so there is ` +
    "no critical path. The cycle totals cover the whole launch. Trace a smaller input to see all of it.");
  fill("notices", cut, findings);
}

/** Returns the rows, by the number of their line in the launch. */
function showSource(launch, choose) {
  const lines = launch.lines.map((line, frame) => ({ ...line, frame, busy: 0, stalled: 0, used: false }));
  for (const { frames, busy = 0, stalled = 0 } of launch.sites) {
    for (const line of new Set(frames.map((frame) => lines[frame]))) {
      Object.assign(line, { used: true, busy: line.busy + busy, stalled: line.stalled + stalled });
    }
  }
  const flagged = new Set(launch.findings.flatMap(({ locations }) => locations.flatMap(({ frames }) => frames)));
  const most = lines.reduce((most, line) => Math.max(most, line.busy, line.stalled), 1);
  const heat = (cycles, colour) => styled(element("span.heat", cycles > 0 && compact(Math.round(cycles))), {
    background: `linear-gradient(to left, ${colour} ${percent(cycles / most)}, transparent 0)`,
  });
  const shown = lines.filter((line) => line.used || line.text);
  shown.sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  const indent = shown.reduce((least, { text }) => (text ? Math.min(least, text.search(/\S/)) : least), Infinity);
  const rows = new Map();
  fill("source", shown.flatMap((line, at) => {
    const row = element("div.line", heat(line.busy, "#b5e2c6"), heat(line.stalled, "#fbd3b0"),
      element("span.number", `${line.line}`), element("span", line.text.slice(indent)));
    const sameFile = shown[at - 1]?.file === line.file;
    row.classList.toggle("idle", !line.used);
    row.classList.toggle("flagged", flagged.has(line.frame));
    row.classList.toggle("gap", sameFile && shown[at - 1].line < line.line - 1);
    rows.set(line.frame, line.used ? link(row, choose, { frames: [line.frame] }) : row);
    const heading = element("div.line.file", element("span.heat", "busy"), element("span.heat", "stalled"),
      element("span.number"), Object.assign(element("span", line.name), { title: line.file }));
    return sameFile ? [row] : [heading, row];
  }));
  return rows;
}

function meter(name, share, colour) {
  const bar = element("div.bar", styled(element("div"), { width: percent(share), background: colour }));
  return element("div.meter", element("span", name), bar, element("span", percent(share)));
}

/** What the critical path's time goes to, largest first. */
function pathShares(launch) {
  const cycles = new Map();
  const add = (name, amount) => cycles.set(name, (cycles.get(name) ?? 0) + Math.max(amount, 0));
  const steps = launch.path.filter(({ kind }) => kind === INSTRUCTION);
  steps.forEach(({ lane, start, end, landed }, at) => {
    add(lane.pipe, end - start);
    add("GM latency", Math.min(landed, steps[at + 1]?.start ?? landed) - end);
  });
  if (steps.length) add("issue and sync", launch.cycles - [...cycles.values()].reduce((a, b) => a + b));
  const shares = [...cycles].map(([name, amount]) => [name, amount / launch.cycles]);
  return shares.filter(([, share]) => share >= 0.005).sort((a, b) => b[1] - a[1]);
}

function showProfile(launch, choose) {
  const heading = (title, note) => element("h2", `${title} `, element("small", note));
  const line = (frames) => `line ${launch.lines[frames.at(-1)].line}`;
  const shares = pathShares(launch);
  fill("profile",
    heading("Pipes", "busy, mean over cores"),
    launch.pipes.map(({ pipe, mean }) => meter(pipe, mean, colourOf(pipe))),
    shares.length > 0 && [
      heading("Critical path", shares.map(([name, share]) => `${name} ${percent(share)}`).join(" · ")),
      element("div.bar", shares.map(([name, share]) =>
        styled(element("div"), { flex: `${share} 0 0`, background: PIPE_COLOURS[name] ?? "#b9c2ce" }))),
    ],
    launch.waits.length > 0 && heading("Costliest waits", "share of the launch"),
    launch.waits.map((wait) => link(
      element("div.wait", element("b", percent(wait.cycles / launch.cycles)), element("span",
        `${wait.pipe}, ${line(wait.place)}`, element("span.muted", " waits for "),
        `${wait.awaited}, ${line(wait.awaited_place)}`)),
      choose, { frames: wait.place })));
}

const tileText = ({ label, type, space, address, bytes }) =>
  `${label || "tile"}: ${type}, ${size(bytes)} at ${hex(address)} in ${space}`;

/** The stretches of one memory that tiles take, by address. Tiles that take the very same bytes are one slot. */
function slotsOf(launch, space) {
  const slots = new Map();
  launch.tiles.forEach((tile, number) => {
    if (tile.space !== space) return;
    const key = `${tile.address} ${tile.bytes}`;
    if (!slots.has(key)) slots.set(key, { ...tile, numbers: [] });
    slots.get(key).numbers.push(number);
  });
  return [...slots.values()].sort((a, b) => a.address - b.address);
}

/** Returns the slots' boxes, by the number of each tile. Slots that overlap get a row each. */
function showMemories(launch, choose) {
  const boxes = new Map();
  const maps = launch.memories.map(({ space, title, capacity }) => {
    const rowEnds = [];
    let [used, reach] = [0, 0];
    const slots = slotsOf(launch, space).map(({ address, bytes, numbers }) => {
      const end = address + bytes;
      const row = [...rowEnds, -Infinity].findIndex((rowEnd) => rowEnd <= address);
      rowEnds[row] = end;
      used += Math.max(0, end - Math.max(reach, address));
      reach = Math.max(reach, end);
      const tiles = numbers.map((number) => launch.tiles[number]);
      const labels = new Set(tiles.map(({ label }) => label).filter(Boolean));
      const box = styled(element("div.tile", [...labels].join(" = ")), {
        left: `${(100 * address) / capacity}%`, width: `${(100 * bytes) / capacity}%`, top: `${row * SLOT_HEIGHT}px`,
      });
      box.onpointermove = (pointer) => showTip(pointer, ...new Set(tiles.map(tileText)));
      box.onpointerleave = (pointer) => showTip(pointer);
      box.onclick = () => choose({ tiles: numbers });
      for (const number of numbers) boxes.set(number, box);
      return box;
    });
    const names = new Set(slots.map((box) => box.textContent).filter(Boolean));
    return element("div",
      element("div.memory-title", element("b", title), element("code.muted", [...names].join(", ")),
        element("span.muted", `${size(used)} of ${size(capacity)}`)),
      styled(element("div.memory", slots), { height: `${rowEnds.length * SLOT_HEIGHT}px` }));
  });
  const note = launch.all_tiles ? "tiles by address" : `only the first ${whole(launch.tiles.length)} tiles`;
  fill("memories", element("h2", "On-chip memory ", element("small", note)), maps);
  return boxes;
}

function describe(launch, event) {
  const { kind, lane, site, start, end, landed, setter, setSite } = event;
  const quote = ({ frames }) => [element("span.muted", `${placeName(launch, frames)} `),
    element("code", launch.lines[frames[0]].text.trim())];
  const cause = {
    [INSTRUCTION]: () => site.op,
    [WAIT]: () => `${site.op} waits for ${setter === lane ? "its own pipe to drain" : laneName(setter)}`,
    [FULL_QUEUE]: () => `waits for room in the queue of ${setter.pipe}`,
    [STUCK]: () => `${site.op} was never released`,
  }[kind]();
  const time = `${whole(end - start)} cycles from ${whole(start)}`;
  return [
    [element("b", cause), element("span.muted", ` on ${laneName(lane)}`)],
    time + (landed > end ? `, lands ${whole(landed - end)} later` : "") + (event.critical ? " · on the critical path" : ""),
    quote(site),
    kind === WAIT && setter !== lane && [`released by ${setSite.op} at `, ...quote(setSite)],
    ...[...new Set(event.tiles)].map((tile) => element("span.muted", tileText(launch.tiles[tile]))),
    ...site.findings.map(({ severity, kind }) => element("b", `${severity} at this line: ${kind}`)),
  ];
}
