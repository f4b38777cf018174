"use strict";
// A launch's data, indexed for drawing, and what all views share. Users' text only ever becomes text nodes.

const [INSTRUCTION, WAIT, FULL_QUEUE, STUCK] = [0, 1, 2, 3];
const PIPE_COLOURS = {
  S: "#6b7685", MTE2: "#2f6fde", MTE1: "#0e8ea3", V: "#1f9254", M: "#8a4fd3", MTE3: "#d4700a", FIX: "#c2459b",
};

const byId = (id) => document.getElementById(id);
const colourOf = (pipe) => PIPE_COLOURS[pipe.split(" ").pop()] ?? PIPE_COLOURS.S;
const whole = (number) => Math.round(number).toLocaleString("en-US");
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (share) => `${Math.round(share * 100)}%`;
const size = (bytes) => (bytes < 1024 ? `${bytes} B` : `${+(bytes / 1024).toFixed(1)} KiB`);
const hex = (number) => `0x${number.toString(16)}`;

/** `element("div.a.b", ...children)`. Children that are false are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

/** The first position whose item passes a test that, once passed, stays passed. */
function firstWhere(items, test) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

function indexLaunch(data) {
  const lanes = data.lanes.map((lane) => ({ ...lane, colour: colourOf(lane.pipe), bars: [], waits: [] }));
  const sites = data.sites.map((site) => ({
    ...site,
    findings: data.findings.filter(({ locations }) => locations.some(({ frames }) => `${frames}` === `${site.frames}`)),
  }));
  const events = data.events.map(([kind, lane, site, start, end, ...rest]) => {
    const event = { kind, lane: lanes[lane], site: sites[site], start, end, landed: end, tiles: [], critical: false };
    if (kind === INSTRUCTION) [event.landed, event.tiles] = rest;
    else if (kind !== STUCK) Object.assign(event, { setter: lanes[rest[0]], setSite: sites[rest[1]], setTime: rest[2] });
    if (kind === WAIT) event.lane.waits.push(event);
    if (kind !== WAIT || end > start) event.lane.bars.push(event);
    return event;
  });
  const path = data.critical.map((position) => events[position]);
  for (const event of path) event.critical = true;
  for (const lane of lanes) lane.latency = lane.bars.reduce((most, bar) => Math.max(most, bar.landed - bar.end), 0);
  // Past the cap, the lanes are unknown rather than idle.
  const cutAt = data.dropped ? events.findLast((event) => event.kind === INSTRUCTION)?.start ?? 0 : null;
  return { ...data, lanes, sites, events, path, cutAt };
}

const laneName = (lane) => `${lane.pipe} of ${lane.core}`;

function placeName(launch, frames) {
  const [first, ...callers] = frames.map((frame) => launch.lines[frame]);
  return `${first.name}:${first.line}` + callers.map((caller) => `, from line ${caller.line}`).join("");
}

function showTip(pointer, ...rows) {
  const tip = byId("tip");
  tip.hidden = !rows.length;
  if (tip.hidden) return;
  tip.replaceChildren(...rows.filter(Boolean).map((row) => element("div", row)));
  const place = (at, extent, room) => `${Math.max(0, at + 16 + extent < room ? at + 16 : at - 16 - extent)}px`;
  styled(tip, { left: 0, top: 0 });
  styled(tip, {
    left: place(pointer.clientX, tip.offsetWidth, innerWidth),
    top: place(pointer.clientY, tip.offsetHeight, innerHeight),
  });
}
