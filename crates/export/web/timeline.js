// The threads along time, and the ways to move through it.

import { Cursor } from './cursor.js';
import { button, element, fill, hideTooltip, leftOutNote, onHover, onKeys, searchBox, tool, toolbar } from './dom.js';
import { duration } from './format.js';
import { describeSlice, sliceKey } from './lane.js';
import { Lanes } from './lanes.js';
import { Painter } from './paint.js';
import { isServed, lanesLeftOut } from './source.js';
import { change, onStateChange, state } from './state.js';
import { stretch } from './stretch.js';
import { onSystemThemeChange } from './theme.js';

const SHORTEST_DRAG = 4;
const RULER_HEIGHT = 22;
const LANES_WITHOUT_FILTER = 6;

export class Timeline {
  lanes = new Lanes(() => this.draw());
  cursor = new Cursor(this.lanes);
  ruler = element('canvas');
  brush = Object.assign(element('div', 'brush'), { hidden: true });
  marked = Object.assign(element('p', 'cut'), { ariaLive: 'polite' });
  filter = searchBox('Filter lanes', 'lanes');
  thread = button('quiet', () => change({ thread: '' }));
  reset = button('quiet', () => change({ from: '', to: '' }), 'Reset zoom');
  completeness = element('span');
  flags = element('code');
  root = Object.assign(element('section', 'card',
    toolbar(element('h2', '', 'Timeline'), this.marked, this.thread, this.filter, element('div', 'group',
      tool('←', 'Earlier (A)', () => stretch.pan(-0.4)),
      tool('→', 'Later (D)', () => stretch.pan(0.4)),
      tool('−', 'Zoom out (S)', () => stretch.scale(2, this.cursor.anchor)),
      tool('+', 'Zoom in (W)', () => stretch.scale(0.5, this.cursor.anchor)),
      this.reset)),
    element('div', 'stage', element('div', 'ruler', this.ruler), this.lanes.box, this.brush),
    element('div', 'foot', this.completeness, this.flags), leftOutNote(lanesLeftOut)), { id: 'timeline', hidden: true });

  /** @param {(name: string) => void} openMethod */
  constructor(openMethod) {
    const { lanes, cursor } = this;
    this.listen(this.ruler);
    this.listen(lanes.canvas);
    onHover(lanes.canvas, (event) => {
      const slice = event.buttons ? undefined : lanes.sliceAt(event.offsetX, event.offsetY);
      return slice && describeSlice(slice);
    });
    const zoomToMark = () => cursor.slice && change(stretch.around(cursor.slice));
    lanes.canvas.addEventListener('dblclick', zoomToMark);
    lanes.box.addEventListener('scroll', () => this.update());
    // Drawing changes heights, which an observer may not do.
    new ResizeObserver(() => setTimeout(() => this.update())).observe(lanes.box);
    onKeys(this.filter, { Enter: () => this.focus(), ArrowDown: () => this.focus(), Escape: () => this.focus() });
    onKeys(lanes.box, {
      ArrowLeft: () => cursor.moveAlong(-1),
      ArrowRight: () => cursor.moveAlong(1),
      ArrowUp: () => cursor.moveAcross(-1),
      ArrowDown: () => cursor.moveAcross(1),
      Enter: zoomToMark,
      Escape: () => change({ mark: '' }),
      e: () => cursor.lane?.toggleRows(),
      x: () => cursor.lane?.toggleThread(),
      m: () => cursor.slice && openMethod(cursor.slice.name),
      '/': () => this.filter.focus(),
    });
    onStateChange(() => this.update());
    onSystemThemeChange(() => this.draw());
  }

  focus() {
    this.lanes.box.focus();
  }

  /** @param {import('./cursor.js').Sought} call */
  reveal(call) {
    this.cursor.reveal(call);
    this.update();
    this.root.scrollIntoView({ block: 'nearest' });
  }

  update() {
    const { lanes } = this;
    this.root.hidden = lanes.all.size === 0 && lanes.heap.slices.length === 0;
    if (this.root.hidden) return;
    lanes.layOut();
    lanes.ask();
    hideTooltip();
    this.draw();
  }

  draw() {
    const { lanes, cursor } = this;
    cursor.settle();
    const { slice, lane } = cursor;
    new Painter(this.ruler, RULER_HEIGHT).ruler();
    lanes.draw(slice);
    const [title, line] = slice ? describeSlice(slice) : [lane?.heading.name, lane ? '' : 'Drag to zoom in. Click a call to mark it.'];
    fill(this.marked, [title && element('b', 'name', title), ' ', line]);
    this.filter.hidden = lanes.all.size <= LANES_WITHOUT_FILTER && !state.lanes;
    this.thread.hidden = !isServed || !state.thread;
    this.thread.textContent = `Only thread #${state.thread} ✕`;
    this.reset.disabled = !state.from && !state.to;
    this.completeness.textContent = `${duration(stretch.span)} in view. ${this.describeHidden()}`;
    this.flags.textContent = stretch.flags + (this.thread.hidden ? '' : ` --thread ${state.thread}`);
  }

  describeHidden() {
    const lanes = this.lanes.inSight();
    if (lanes.length === 0) return 'No lane matches.';
    const hiding = lanes.filter((lane) => lane.hidden !== null);
    const longest = hiding.reduce((most, lane) => Math.max(most, lane.hidden ?? 0), 0);
    const isFolded = lanes.some((lane) => (lane.sort === 'calls' ? lane.rows < lane.allRows : lane.slices.some((slice) => slice.row >= lane.rows)));
    const what = longest > 0 ? `Some slices of ${duration(longest)} or less` : 'Some instants';
    return [
      hiding.length > 0 && (isServed ? `${what} are left out: zoom in for them.` : `${what} are not in this file: ringtrace view has them.`),
      isFolded && 'Deeper levels are folded.',
      lanes.some((lane) => lane.heading.isTooDeep) && 'Calls below the first 1,000 levels are left out.',
    ].filter(Boolean).join(' ') || 'Nothing is left out of the lanes in sight.';
  }

  /** @param {HTMLCanvasElement} canvas */
  listen(canvas) {
    /** @type {number | undefined} */
    let pressedAt;
    /** @param {PointerEvent} event @param {number} anchor */
    const dragged = (event, anchor) => {
      const x = Math.min(Math.max(event.offsetX, 0), canvas.clientWidth);
      return [Math.min(x, anchor), Math.abs(x - anchor)];
    };
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      pressedAt = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (pressedAt === undefined) return;
      const [left, width] = dragged(event, pressedAt);
      Object.assign(this.brush.style, { left: `${this.ruler.offsetLeft + left}px`, width: `${width}px` });
      this.brush.hidden = false;
    });
    canvas.addEventListener('pointerup', (event) => {
      if (pressedAt === undefined) return;
      const [left, width] = dragged(event, pressedAt);
      const perPixel = stretch.span / canvas.clientWidth;
      if (width >= SHORTEST_DRAG) return change(stretch.at(stretch.from + left * perPixel, width * perPixel));
      const slice = canvas === this.ruler ? undefined : this.lanes.sliceAt(event.offsetX, event.offsetY);
      change({ mark: slice ? sliceKey(slice) : '' }, 'cursor');
    });
    canvas.addEventListener('lostpointercapture', () => {
      pressedAt = undefined;
      this.brush.hidden = true;
    });
    canvas.addEventListener('wheel', (event) => {
      if (event.ctrlKey || event.metaKey) stretch.scale(1.004 ** event.deltaY, event.offsetX / canvas.clientWidth);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) stretch.pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
    }, { passive: false });
  }
}
