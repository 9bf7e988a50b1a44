// One lane of the timeline: its place, its slices, and its label.

import { button, element } from './dom.js';
import { bytes, count, duration, moment } from './format.js';
import { isServed } from './source.js';
import { change, state } from './state.js';

export const ROW_HEIGHT = 18;
export const LANE_PADDING = 4;
export const PIXELS_PER_COLUMN = 2;
const LEAST_ROWS = 2;
const MOST_FUTURE_ROWS = 40;

/** @typedef {import('./data.js').Slice} Slice */

/** @type {Partial<Record<Slice['kind'], string>>} */
const REMARKS = {
  thrown: 'ended by an exception',
  suspended: 'suspended',
  unseen: 'its end was not seen',
  open: 'had not ended when the trace did',
  resumed: 'resumed',
  cancelled: 'dropped before it was ready',
  sample: 'a sample',
  throw: 'thrown',
};

/** A title and a line. @param {Slice} slice @returns {[string, string]} */
export function describeSlice(slice) {
  const { name, start, kind, value } = slice;
  const at = moment(start, Math.max(slice.duration / 10, kind === 'point' || slice.duration === 0 ? 1000 : 1));
  if (typeof value === 'number') return [slice.lane === 'heap' ? `${bytes(value)} live` : value.toLocaleString('en-US'), `from ${at}`];
  const time = slice.duration > 0 ? `${kind === 'open' ? 'at least ' : ''}${duration(slice.duration)}, starting at ${at}` : `at ${at}`;
  return [name, [time, value !== null && `value ${value}`, REMARKS[kind]].filter(Boolean).join(' · ')];
}

/** Stands for a slice in the URL. @param {Slice} slice */
export function sliceKey({ lane, row, start }) {
  return `${lane}_${lane.startsWith('futures') ? 0 : row}_${start}`;
}

/** Futures overlap freely, so each takes the first row that has room. @param {Slice[]} slices */
function packRows(slices) {
  /** @type {number[]} */
  const ends = [];
  return slices.map((slice) => {
    const free = ends.findIndex((end) => end <= slice.start);
    const row = free < 0 ? ends.length : free;
    ends[row] = slice.start + slice.duration;
    return { ...slice, row };
  });
}

export class Lane {
  /** By start. @type {Slice[]} */
  slices = [];
  /** @type {number | null} */
  hidden = null;
  top = 0;
  rows = 1;
  /** How many rows it has when it is unfolded. */
  allRows = 1;

  /** @param {import('./data.js').Heading} heading */
  constructor(heading) {
    this.heading = heading;
    this.id = heading.id;
    this.sort = heading.id.split('.')[0];
    this.isGraph = this.sort === 'counter' || this.sort === 'heap';
  }

  get height() {
    return Math.max(this.rows, LEAST_ROWS) * ROW_HEIGHT + 2 * LANE_PADDING;
  }

  get isOpen() {
    return state.open.split(' ').includes(this.id);
  }

  /** @param {number} top @param {number} rowsAtFirst */
  place(top, rowsAtFirst) {
    this.top = top;
    this.allRows = this.sort === 'futures' ? MOST_FUTURE_ROWS : this.sort === 'calls' ? Math.max(this.heading.rows, 1) : 1;
    this.rows = this.isOpen ? this.allRows : Math.min(this.allRows, rowsAtFirst);
  }

  /** @param {import('./data.js').Filled} filled */
  fill({ slices, hidden }) {
    this.slices = this.sort === 'futures' ? packRows(slices) : slices;
    this.hidden = hidden;
  }

  /** The value of `open` in the state, with this lane unfolded or not. @param {boolean} isOpen */
  opened(isOpen) {
    return [...state.open.split(' ').filter((id) => id && id !== this.id), ...isOpen ? [this.id] : []].join(' ');
  }

  toggleRows() {
    change({ open: this.opened(!this.isOpen) });
  }

  toggleThread() {
    const { thread } = this.heading;
    if (isServed && thread) change({ thread: state.thread === String(thread) ? '' : thread });
  }

  /** The timeline has keys for these buttons, so Tab passes them. */
  label() {
    const { name, label, thread, isTooDeep } = this.heading;
    const title = isServed && thread ? button('cut', () => this.toggleThread(), name) : element('div', 'cut', name);
    const rows = this.isOpen ? 'Fold' : this.sort === 'futures' ? 'More rows' : `${isTooDeep ? 'First' : 'All'} ${count(this.allRows)} levels`;
    const toggle = (this.isOpen || this.rows < this.allRows) && button('unfold', () => this.toggleRows(), rows);
    const root = element('div', 'lane', element('div', '', title, element('small', 'cut', label), toggle));
    root.querySelectorAll('button').forEach((each) => { each.tabIndex = -1; });
    root.classList.toggle('chosen', isServed && state.thread === String(thread));
    Object.assign(root.style, { top: `${this.top}px`, height: `${this.height}px` });
    return Object.assign(root, { title: [name, label].filter(Boolean).join(', ') });
  }
}
