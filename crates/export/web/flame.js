// Flame graphs, drawn from the top down. Only frames wide enough to see are in the document.

import { names, report } from './data.js';
import { button, card, choices, element, fill, hideTooltip, onHover, onWidthChange, searchBox } from './dom.js';
import { colours, fittingName, percent, quantity, shortName } from './format.js';

const FRAME_HEIGHT = 21;
const NARROWEST_FRAME = 1.5;
const NARROWEST_LABEL = 26;
const MOST_CRUMBS = 4;

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {number} depth
 * @property {number} left
 * @property {number} total
 * @property {number} own
 * @property {number} index
 * @property {Frame} [parent]
 */

/** The frames with their places, after a root that stands for everything. @param {import('./data.js').Flame} flame */
function layOut(flame) {
  /** @type {Frame[]} */
  const frames = [{ name: 'All', depth: 0, left: 0, total: flame.total, own: 0, index: 0 }];
  const path = [frames[0]];
  const nextLeft = [0];
  for (const [depth, name, total, own] of flame.frames) {
    const frame = { name: names[name], depth: depth + 1, left: nextLeft[depth], total, own, index: frames.length, parent: path[depth] };
    nextLeft[depth] += total;
    nextLeft[depth + 1] = frame.left;
    path[depth + 1] = frame;
    frames.push(frame);
  }
  return frames;
}

class FlameGraph {
  flame = report.flames[0];
  frames = layOut(this.flame);
  focus = this.frames[0];
  /** @type {((text: string) => boolean) | undefined} */
  matches;
  /** @type {Map<EventTarget | null, Frame>} */
  drawn = new Map();
  box = element('div', 'frames');
  crumbs = element('div', 'crumbs name');
  summary = element('span');
  reset = button('quiet', () => this.zoom(this.frames[0]), 'Reset zoom');

  /** @param {import('./data.js').Flame} flame */
  show(flame) {
    this.flame = flame;
    this.frames = layOut(flame);
    this.zoom(this.frames[0]);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    const hadFocus = this.box.contains(document.activeElement);
    this.focus = frame;
    this.box.scrollTop = 0;
    hideTooltip();
    this.draw();
    if (hadFocus) this.box.querySelector('button')?.focus({ preventScroll: true });
  }

  /** The frame in focus and everything below it. */
  inView() {
    const { index, depth } = this.focus;
    const end = this.frames.findIndex((frame) => frame.index > index && frame.depth <= depth);
    return this.frames.slice(index, end < 0 ? undefined : end);
  }

  draw() {
    const frames = this.inView();
    const scale = this.box.clientWidth / this.focus.total;
    const visible = frames.filter((frame) => frame.total * scale >= NARROWEST_FRAME);
    const bars = visible.map((frame) => this.bar(frame, frame.total * scale));
    this.drawn = new Map(bars.map((bar, index) => [bar, visible[index]]));
    const rows = visible.reduce((most, frame) => Math.max(most, frame.depth - this.focus.depth + 1), 1);
    // The box never shrinks, so that a zoom does not move the page under the pointer.
    this.box.style.height = `${Math.max(rows * FRAME_HEIGHT, this.box.offsetHeight)}px`;
    this.box.classList.toggle('searching', Boolean(this.matches));
    fill(this.box, bars);
    this.reset.disabled = !this.focus.parent;
    this.drawCrumbs();
    this.summary.textContent = this.matches ? `Matches: ${this.describe(this.matchedTotal(frames))}` : `In view: ${this.describe(this.focus.total)}`;
  }

  /** @param {Frame} frame @param {number} width */
  bar(frame, width) {
    const hasLabel = width >= NARROWEST_LABEL;
    const label = hasLabel && fittingName(frame.name, (width - 8) / 7);
    const bar = hasLabel ? element('button', 'frame', label) : element('div', 'frame');
    bar.style.left = `${100 * (frame.left - this.focus.left) / this.focus.total}%`;
    bar.style.width = `${100 * frame.total / this.focus.total}%`;
    bar.style.top = `${(frame.depth - this.focus.depth) * FRAME_HEIGHT}px`;
    if (!frame.parent) {
      bar.classList.add('root');
      return bar;
    }
    const isMemory = this.flame.unit === 'bytes' || this.flame.unit === 'allocations';
    bar.style.background = `light-dark(${colours(frame.name, isMemory).join()})`;
    if (this.matches?.(frame.name)) bar.classList.add('match');
    return bar;
  }

  drawCrumbs() {
    const callers = [];
    for (let frame = this.focus.parent; frame; frame = frame.parent) callers.push(frame);
    const links = callers.slice(0, MOST_CRUMBS).reverse().flatMap((frame) => [button('cut', () => this.zoom(frame), shortName(frame.name)), '›']);
    fill(this.crumbs, [callers.length > MOST_CRUMBS && '… ›', ...links, element('span', 'cut', shortName(this.focus.name))]);
    this.crumbs.hidden = callers.length === 0;
  }

  /** A match below another one counts once. @param {Frame[]} frames */
  matchedTotal(frames) {
    let total = 0;
    let countedUpTo = 0;
    for (const frame of frames) {
      if (frame.parent && frame.left >= countedUpTo && this.matches?.(frame.name)) {
        total += frame.total;
        countedUpTo = frame.left + frame.total;
      }
    }
    return total;
  }

  /** @param {number} amount */
  describe(amount) {
    return `${quantity(amount, this.flame.unit)}, ${percent(amount, this.flame.total)} of all`;
  }
}

export function flameSection() {
  const graph = new FlameGraph();
  graph.box.addEventListener('click', (event) => {
    const frame = graph.drawn.get(event.target);
    if (frame) graph.zoom(frame === graph.focus ? frame.parent ?? frame : frame);
  });
  onHover(graph.box, (event) => {
    const frame = graph.drawn.get(event.target);
    return frame && [frame.name, `${graph.describe(frame.total)} · self ${quantity(frame.own, graph.flame.unit)}`];
  });
  onWidthChange(graph.box, () => graph.draw());
  const search = searchBox('Highlight frames', (matches) => {
    graph.matches = matches;
    graph.draw();
  });
  const kinds = choices(report.flames.map((flame) => flame.title), (index) => graph.show(report.flames[index]));
  const hasKinds = report.flames.length > 1;
  const hint = `${hasKinds ? '' : graph.flame.title + ' by call stack. '}Click a frame to zoom in.`;
  return card('flame', 'Flame graph', hint, [hasKinds && kinds, search, graph.reset],
    graph.crumbs, graph.box, element('div', 'foot', graph.summary));
}
