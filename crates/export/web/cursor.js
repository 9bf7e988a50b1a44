// The marked slice of the timeline, and how the keys move it.

import { sliceKey } from './lane.js';
import { amend, change, state, watcher } from './state.js';
import { stretch } from './stretch.js';

/** @typedef {import('./data.js').Slice} Slice */
/** @typedef {Pick<Slice, 'lane' | 'name' | 'start' | 'duration'>} Sought */

export class Cursor {
  /** A call that is to be marked once its lane has arrived. @type {Sought | undefined} */
  sought;
  markHasChanged = watcher();

  /** @param {import('./lanes.js').Lanes} lanes */
  constructor(lanes) {
    this.lanes = lanes;
  }

  get lane() {
    const [id] = state.mark.split('_');
    return this.lanes.shown.find((lane) => lane.id === id);
  }

  get slice() {
    return this.lane?.slices.find((slice) => sliceKey(slice) === state.mark);
  }

  /** Zooms to a call, unfolds its lane, and marks it. @param {Sought} call */
  reveal(call) {
    const lane = this.lanes.all.get(call.lane);
    this.sought = call;
    this.lanes.searched = call.lane;
    this.lanes.revision++;
    change({ ...stretch.around(call), lanes: '', open: lane?.opened(true) ?? state.open, mark: call.lane });
  }

  /** To be called before drawing. */
  settle() {
    const { sought, lanes } = this;
    if (sought && !lanes.isAsking) {
      this.sought = undefined;
      lanes.searched = '';
      // A window may have cut the call, so the nearest is taken.
      const error = (/** @type {Slice} */ slice) => Math.abs(slice.start - sought.start) + Math.abs(slice.duration - sought.duration);
      const overlaps = (/** @type {Slice} */ slice) => slice.start <= sought.start + sought.duration && sought.start <= slice.start + slice.duration;
      const found = this.lane?.slices.filter((slice) => slice.name === sought.name && overlaps(slice)).sort((a, b) => error(a) - error(b)).at(0);
      if (found) amend({ mark: sliceKey(found) });
    }
    const { lane } = this;
    if (this.markHasChanged(state.mark, lane) && lane) lanes.scrollTo(lane, this.slice?.row ?? (Number(state.mark.split('_')[1]) || 0));
  }

  /** The slices of a row that are in view. @param {import('./lane.js').Lane} lane @param {number} row */
  inRow(lane, row) {
    const { from, to } = stretch;
    return lane.slices.filter((slice) => (lane.isGraph || slice.row === row) && slice.start <= to && slice.start + slice.duration >= from);
  }

  /** @param {number} direction */
  moveAlong(direction) {
    const { lane, slice } = this;
    if (!lane || !slice) return this.moveAcross(1);
    const row = this.inRow(lane, slice.row);
    const next = direction > 0 ? row.find((each) => each.start > slice.start) : row.findLast((each) => each.start < slice.start);
    if (next) change({ mark: sliceKey(next) }, 'cursor');
    else stretch.pan(0.4 * direction);
  }

  /** To the caller or the longest callee, and past those to the next lane. @param {number} direction */
  moveAcross(direction) {
    const { lane, slice } = this;
    const overlap = (/** @type {Slice} */ other) => (
      slice ? Math.min(other.start + other.duration, slice.start + slice.duration) - Math.max(other.start, slice.start) : other.duration
    );
    const nearest = (/** @type {Slice[]} */ slices) => slices.sort((a, b) => overlap(b) - overlap(a)).at(0);
    const next = lane && slice && !lane.isGraph ? nearest(this.inRow(lane, slice.row + direction)) : undefined;
    if (lane && next && next.row < lane.rows && (overlap(next) >= 0 || lane.sort === 'futures')) return change({ mark: sliceKey(next) }, 'cursor');
    const { shown } = this.lanes;
    const other = lane ? shown[shown.indexOf(lane) + direction] : this.lanes.inSight()[0];
    const first = other && nearest(this.inRow(other, 0));
    if (other) change({ mark: first ? sliceKey(first) : other.id }, 'cursor');
  }

  /** Where a zoom is to stay in place, from 0 to 1. */
  get anchor() {
    const { slice } = this;
    const part = slice ? (slice.start + slice.duration / 2 - stretch.from) / stretch.span : -1;
    return part >= 0 && part <= 1 ? part : 0.5;
  }
}
