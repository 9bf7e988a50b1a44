// Flame graphs, drawn from the top down. Only frames wide enough to see are in the document.

import { button, Choices, element, fill, hideTooltip, leftOutNote, matcher, onHover, onKeys, onWidthChange, searchBox, tool, toolbar } from './dom.js';
import { colours, count, fittingName, hashOf, quantity, shortName } from './format.js';
import { framesUnder, frameTree, functionTree, outermostFrames } from './frames.js';
import { describeAmount, matchedBounds } from './search.js';
import { change, state, watcher } from './state.js';

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 1.5;
const NARROWEST_LABEL = 26;
/** A step of the search zooms in until the match is this wide. */
const READABLE_WIDTH = 90;
const MOST_CRUMBS = 4;

/** @typedef {import('./frames.js').Frame} Frame */

/** @param {import('./data.js').Flame} flame */
export function isOfMemory(flame) {
  return flame.unit === 'bytes' || flame.unit === 'allocations';
}

/** @param {string} name */
function functionKey(name) {
  return hashOf(name).toString(36);
}

export class FlameView {
  id = 'flame';
  title = 'Flame graph';
  /** @type {import('./data.js').Flame | undefined} */
  flame;
  /** @type {string[]} */
  names = [];
  /** The whole graph from its outermost frames, and the one that is shown. */
  down = frameTree({ frames: [], leftOut: null }, 0, []);
  top = this.down;
  zoomed = this.top;
  cursor = this.top;
  /** The widest first. @type {Frame[]} */
  found = [];
  /** @type {Map<EventTarget | null, Frame>} */
  drawn = new Map();
  treeHasChanged = watcher();
  searchHasChanged = watcher();
  pictureHasChanged = watcher();

  box = Object.assign(element('div', 'frames'), { tabIndex: 0, ariaLabel: 'Flame graph' });
  crumbs = element('div', 'crumbs name');
  summary = element('span');
  notes = element('div');
  cursorLine = Object.assign(element('span', 'cut'), { ariaLive: 'polite' });
  kinds = new Choices('switch', (flame) => change({ flame, focus: '' }));
  search = searchBox('Search frames', 'find');
  steps = [tool('↑', 'Previous match (Shift Enter)', () => this.step(-1)), tool('↓', 'Next match (Enter)', () => this.step(1))];
  invert = button('quiet', () => change({ inverted: state.inverted ? '' : 1, focus: '' }), 'Invert');
  join = button('quiet', () => this.toggleFunction(), 'Focus on function');
  reset = button('quiet', () => change({ focus: '', root: '' }), 'Reset zoom');
  root = element('div', '',
    toolbar(this.kinds.root, element('p'), element('div', 'group', this.search, ...this.steps), element('div', 'group', this.invert, this.join, this.reset)),
    this.crumbs, this.box, element('div', 'foot', this.summary, this.cursorLine), this.notes);

  /** @param {(page: import('./data.js').Page) => import('./data.js').Flame[]} flamesOf @param {(name: string) => void} openMethod */
  constructor(flamesOf, openMethod) {
    this.flamesOf = flamesOf;
    this.box.addEventListener('click', (event) => this.zoomTo(this.drawn.get(event.target)));
    onHover(this.box, (event) => {
      const frame = this.drawn.get(event.target);
      return frame && [frame.name, this.describe(frame)];
    });
    onWidthChange(this.box, () => this.draw());
    onKeys(this.search, { Enter: () => this.step(1), ShiftEnter: () => this.step(-1), ArrowDown: () => this.focus(), Escape: () => this.focus() });
    onKeys(this.box, {
      ArrowUp: () => this.moveTo(this.cursor.parent),
      ArrowDown: () => this.moveTo(this.cursor.children.toSorted((a, b) => b.total - a.total)[0]),
      ArrowLeft: () => this.moveAlong(-1),
      ArrowRight: () => this.moveAlong(1),
      Enter: () => this.zoomTo(this.cursor),
      Escape: () => this.reset.click(),
      f: () => this.join.click(),
      m: () => openMethod(this.cursor.name),
    });
    onKeys(this.root, { i: () => this.invert.click(), n: () => this.step(1), N: () => this.step(-1) });
  }

  /** @param {import('./data.js').Page} page */
  isOffered(page) {
    return this.flamesOf(page).length > 0;
  }

  focus() {
    this.box.focus();
  }

  /** @param {import('./data.js').Page} page */
  update(page) {
    const flames = this.flamesOf(page);
    const flame = flames.find(({ id }) => id === state.flame) ?? flames.at(0);
    this.root.hidden = !flame;
    if (!flame) return;
    this.kinds.show(flames, flame.id);
    if (this.treeHasChanged(flame, state.inverted, state.root)) this.plant(flame, page.names);
    if (this.searchHasChanged(this.top, state.find)) {
      const matches = matcher(state.find);
      this.found = matches ? outermostFrames(this.top, matches).sort((a, b) => b.total - a.total) : [];
    }
    if (!this.pictureHasChanged(this.found, state.focus)) return;
    this.zoomed = framesUnder(this.top).find((frame) => frame.key === state.focus) ?? this.top;
    if (!framesUnder(this.zoomed).includes(this.cursor)) this.cursor = this.zoomed;
    hideTooltip();
    this.draw();
  }

  /** @param {import('./data.js').Flame} flame @param {string[]} names */
  plant(flame, names) {
    Object.assign(this, { flame, names, down: frameTree(flame.down, flame.total, names) });
    const graph = state.inverted ? flame.inverted : flame.down;
    const whole = state.inverted ? frameTree(graph, flame.total, names) : this.down;
    const name = state.root && framesUnder(whole).find((frame) => functionKey(frame.name) === state.root)?.name;
    this.top = name ? functionTree(whole, name) : whole;
    const { key } = this.cursor;
    this.cursor = framesUnder(this.top).find((frame) => frame.key === key) ?? this.top;
    this.invert.ariaPressed = String(Boolean(state.inverted));
    this.join.ariaPressed = String(Boolean(name));
    const [least] = name ? matchedBounds(flame, names, this.down, (each) => each === name) : [0];
    const isPartial = least > this.top.total;
    fill(this.notes, [graph.leftOut, isPartial && `With the others, this function has ${quantity(least, flame.unit)}.`, flame.warning].map(leftOutNote));
    this.box.style.height = '';
  }

  /** Zooms out if it is there already. @param {Frame | undefined} frame */
  zoomTo(frame) {
    if (!frame) return;
    this.cursor = frame;
    change({ focus: (frame === this.zoomed ? frame.parent ?? frame : frame).key });
  }

  toggleFunction() {
    change({ root: this.join.ariaPressed === 'true' ? '' : functionKey(this.cursor.name), focus: '' });
  }

  /** @param {number} direction */
  moveAlong(direction) {
    const row = [...this.drawn.values()].filter((frame) => frame.depth === this.cursor.depth);
    this.moveTo(row[row.indexOf(this.cursor) + direction]);
  }

  /** Zooms as far as it takes to show `frame` at `width`. @param {Frame | undefined} frame @param {Frame} from @param {number} width */
  moveTo(frame, from = this.zoomed, width = NARROWEST_FRAME) {
    if (!frame) return;
    this.cursor = frame;
    let zoomed = frame;
    while (zoomed.parent && zoomed.depth > from.depth && frame.total / zoomed.parent.total * this.box.clientWidth >= width) zoomed = zoomed.parent;
    change({ focus: zoomed.key }, 'frames');
    this.draw();
    this.box.querySelector('.cursor')?.scrollIntoView({ block: 'nearest' });
  }

  /** @param {number} direction */
  step(direction) {
    const at = this.found.indexOf(this.cursor);
    this.moveTo(this.found.at(at < 0 && direction < 0 ? -1 : (at + direction) % this.found.length), this.top, READABLE_WIDTH);
  }

  /** @param {Frame} frame */
  describe(frame) {
    if (!this.flame) return '';
    const own = state.inverted || !frame.parent ? '' : ` · self ${quantity(frame.own, this.flame.unit)}`;
    return describeAmount(this.flame, frame.total) + own;
  }

  draw() {
    const { flame, zoomed } = this;
    if (!flame || !this.box.clientWidth) return;
    const scale = this.box.clientWidth / Math.max(zoomed.total, 1);
    const isVisible = (/** @type {Frame} */ frame) => frame.total * scale >= NARROWEST_FRAME;
    const visible = framesUnder(zoomed, isVisible).filter(isVisible);
    const matches = matcher(state.find);
    const bars = visible.map((frame) => {
      const bar = this.bar(frame, frame.total * scale, isOfMemory(flame));
      bar.classList.toggle('match', Boolean(frame.parent && matches?.(frame.name)));
      return bar;
    });
    this.drawn = new Map(bars.map((bar, index) => [bar, visible[index]]));
    const rows = visible.reduce((most, frame) => Math.max(most, frame.depth - zoomed.depth + 1), 1);
    // The box never shrinks, so that a zoom does not move the page under the pointer.
    this.box.style.height = `${Math.max(rows * FRAME_HEIGHT, this.box.offsetHeight)}px`;
    const showsMatch = bars.some((bar) => bar.classList.contains('match'));
    this.box.classList.toggle('searching', showsMatch);
    fill(this.box, bars);
    this.reset.disabled = !zoomed.parent && !state.root;
    this.join.disabled = !this.cursor.parent && this.join.ariaPressed !== 'true';
    this.steps.forEach((step) => { step.disabled = this.found.length === 0; });
    this.drawCrumbs();
    this.summary.textContent = matches ? this.describeSearch(flame, matches, showsMatch) : `In view: ${describeAmount(flame, zoomed.total)}`;
    this.cursorLine.textContent = this.cursor === zoomed ? '' : `${shortName(this.cursor.name)}: ${this.describe(this.cursor)}`;
  }

  /** @param {import('./data.js').Flame} flame @param {(name: string) => boolean} matches @param {boolean} showsMatch */
  describeSearch(flame, matches, showsMatch) {
    const [least, most] = matchedBounds(flame, this.names, this.down, matches);
    if (least === 0) return most === 0 ? 'Nothing matches.' : 'Nothing matches among the functions that are kept.';
    const at = this.found.indexOf(this.cursor);
    const where = this.found.length === 0 ? 'none of them is drawn'
      : at >= 0 ? `frame ${count(at + 1)} of ${count(this.found.length)}`
        : `${showsMatch ? '' : 'none is in view; '}Enter steps through ${count(this.found.length)}`;
    return `Matches: ${describeAmount(flame, least, most)} · ${where}`;
  }

  /** @param {Frame} frame @param {number} width @param {boolean} isMemory */
  bar(frame, width, isMemory) {
    const { left, total, depth } = this.zoomed;
    const bar = element('div', 'frame', width >= NARROWEST_LABEL && fittingName(frame.name, (width - 8) / 7));
    bar.style.left = `${100 * (frame.left - left) / total}%`;
    bar.style.width = `${100 * frame.total / total}%`;
    bar.style.top = `${(frame.depth - depth) * FRAME_HEIGHT}px`;
    bar.classList.toggle('cursor', frame === this.cursor);
    if (frame.parent) bar.style.background = `light-dark(${colours(frame.name, isMemory).join()})`;
    return bar;
  }

  drawCrumbs() {
    const callers = [];
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) callers.push(frame);
    const links = callers.slice(0, MOST_CRUMBS).reverse().flatMap((frame) => [
      Object.assign(button('cut', () => this.zoomTo(frame), shortName(frame.name)), { tabIndex: -1 }), '›',
    ]);
    fill(this.crumbs, [callers.length > MOST_CRUMBS && '… ›', ...links, element('span', 'cut', shortName(this.zoomed.name))]);
    // It keeps its room, so that a zoom does not move the frames.
    this.crumbs.style.visibility = callers.length ? '' : 'hidden';
  }
}
