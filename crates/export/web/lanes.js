// The lanes in their scrolling box. Only those in sight are asked for and drawn, so there may be thousands.

import { element, fill, matcher } from './dom.js';
import { Lane, LANE_PADDING, PIXELS_PER_COLUMN, ROW_HEIGHT } from './lane.js';
import { Painter } from './paint.js';
import { askLanes, showFailure, whileBusy } from './source.js';
import { state, watcher } from './state.js';
import { stretch } from './stretch.js';

/** So much is asked for above and below what is in sight. */
const LANES_MARGIN = 200;
const HEAP_HEADING = { id: 'heap', thread: 0, name: 'Heap', label: 'live bytes', rows: 1, isTooDeep: false };

export class Lanes {
  /** @type {Map<string, Lane>} */
  all = new Map();
  /** Those that the filter lets through, from the top. @type {Lane[]} */
  shown = [];
  /** @type {import('./data.js').Heading[]} */
  headings = [];
  heap = new Lane(HEAP_HEADING);
  /** A lane whose rows are all asked for, because a call is sought in it. */
  searched = '';
  /** Counts up while the trace grows. */
  revision = 0;
  isAsking = false;
  layoutHasChanged = watcher();
  questionHasChanged = watcher();
  labelsHaveChanged = watcher();
  canvas = element('canvas');
  labels = element('div');
  sheet = element('div', 'sheet', this.canvas, this.labels);
  box = Object.assign(element('div', 'lanes', this.sheet), { tabIndex: 0, ariaLabel: 'Timeline' });

  /** @param {() => void} onFilled */
  constructor(onFilled) {
    this.onFilled = onFilled;
  }

  /** @param {import('./data.js').Heading[]} headings */
  setHeadings(headings) {
    this.headings = headings;
    this.all = new Map(headings.map((heading) => [heading.id, Object.assign(this.all.get(heading.id) ?? new Lane(heading), { heading })]));
    this.revision++;
  }

  /** @param {import('./data.js').Points} points */
  setHeap(points) {
    this.heap.slices = points.map(([start, value]) => ({ lane: 'heap', row: 0, name: '', start, duration: 0, kind: 'point', value }));
  }

  layOut() {
    if (!this.layoutHasChanged(this.headings, this.heap.slices.length > 0, state.lanes, state.open)) return;
    const matches = matcher(state.lanes) ?? (() => true);
    const lanes = [...this.heap.slices.length ? [this.heap] : [], ...this.all.values()];
    this.shown = lanes.filter(({ heading }) => matches(`${heading.name} ${heading.label}`));
    const deep = this.shown.filter((lane) => lane.sort === 'calls' && lane.heading.rows > 4 || lane.sort === 'futures').length;
    const rows = Math.max(4, Math.floor(14 / Math.max(deep, 1)));
    const height = this.shown.reduce((top, lane) => {
      lane.place(top, rows);
      return top + lane.height;
    }, 0);
    this.sheet.style.height = `${height}px`;
  }

  /** @param {number} margin */
  inSight(margin = 0) {
    const { scrollTop, clientHeight } = this.box;
    return this.shown.filter((lane) => lane.top + lane.height > scrollTop - margin && lane.top < scrollTop + clientHeight + margin);
  }

  /** One question at a time, so that a long gesture still gets answers. */
  async ask() {
    if (this.isAsking) return;
    const bottom = this.box.scrollTop + this.box.clientHeight + LANES_MARGIN;
    const rowsOf = (/** @type {Lane} */ lane) => (
      lane.id === this.searched ? lane.allRows : Math.min(lane.rows, 16 * Math.ceil((bottom - lane.top) / ROW_HEIGHT / 16))
    );
    const lanes = this.shown.filter((lane) => lane.id === this.searched).concat(this.inSight(LANES_MARGIN));
    /** @type {[string, number][]} */
    const wanted = [...new Set(lanes)].filter((lane) => lane !== this.heap).map((lane) => [lane.id, rowsOf(lane)]);
    const columns = Math.ceil(this.canvas.clientWidth / PIXELS_PER_COLUMN);
    if (!this.questionHasChanged(stretch.from, stretch.to, columns, wanted.join(), this.revision)) return;
    this.isAsking = true;
    try {
      for (const filled of await whileBusy(askLanes(stretch.from, stretch.to, columns, wanted))) this.all.get(filled.id)?.fill(filled);
    } catch (error) {
      showFailure(error);
    }
    this.isAsking = false;
    this.ask();
    this.onFilled();
  }

  /** @param {import('./data.js').Slice | undefined} marked */
  draw(marked) {
    const { scrollTop, clientHeight } = this.box;
    const painter = new Painter(this.canvas, Math.min(clientHeight, this.sheet.offsetHeight));
    const lanes = this.inSight();
    for (const lane of lanes) {
      painter.lane(lane, lane.top - scrollTop);
      if (marked?.lane !== lane.id || marked.row >= lane.rows) continue;
      const top = lane.top - scrollTop + LANE_PADDING;
      if (lane.isGraph) painter.outline(marked, top, lane.height - 2 * LANE_PADDING);
      else painter.outline(marked, top + marked.row * ROW_HEIGHT, ROW_HEIGHT - 1);
    }
    this.drawLabels(lanes);
  }

  /** Only when they differ, or a click on one could be lost. @param {Lane[]} lanes */
  drawLabels(lanes) {
    const places = lanes.map((lane) => [lane.id, lane.top, lane.rows, lane.allRows, lane.heading.name]).join();
    if (this.labelsHaveChanged(places, state.thread, state.open)) fill(this.labels, lanes.map((lane) => lane.label()));
  }

  /** The slice at a point of the canvas. @param {number} x @param {number} y */
  sliceAt(x, y) {
    const down = y + this.box.scrollTop;
    const lane = this.shown.findLast((each) => each.top <= down);
    if (!lane) return undefined;
    const perPixel = stretch.span / this.canvas.clientWidth;
    const time = stretch.from + x * perPixel;
    if (lane.isGraph) return lane.slices.findLast((point) => point.start <= time);
    const row = Math.min(Math.floor((down - lane.top - LANE_PADDING) / ROW_HEIGHT), lane.rows - 1);
    const distance = (/** @type {import('./data.js').Slice} */ slice) => Math.max(slice.start - time, time - slice.start - slice.duration, 0);
    const near = lane.slices.filter((slice) => slice.row === row && distance(slice) <= 4 * perPixel);
    return near.sort((a, b) => distance(a) - distance(b)).at(0);
  }

  /** @param {Lane} lane @param {number} row */
  scrollTo(lane, row) {
    const top = lane.top + row * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.box;
    if (top < scrollTop || top + 2 * ROW_HEIGHT > scrollTop + clientHeight) this.box.scrollTop = Math.max(top - clientHeight / 3, Math.min(lane.top, top));
  }
}
