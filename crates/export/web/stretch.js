// The stretch of time that is in view, and the ways to change it.

import { moment } from './format.js';
import { firstMoment } from './source.js';
import { change, stateNumber } from './state.js';

const NARROWEST_STRETCH = 20;

export const stretch = {
  /** Of the whole trace, which may be growing. */
  length: NARROWEST_STRETCH,

  get end() {
    return firstMoment + Math.max(this.length, NARROWEST_STRETCH);
  },

  get from() {
    return Math.max(firstMoment, Math.min(stateNumber('from') ?? 0, this.to - NARROWEST_STRETCH));
  },

  get to() {
    return Math.max(firstMoment + NARROWEST_STRETCH, Math.min(stateNumber('to') ?? Infinity, this.end));
  },

  get span() {
    return this.to - this.from;
  },

  /** Each is undefined at an end of the trace. */
  get window() {
    return { from: this.from > firstMoment ? this.from : undefined, to: this.to < this.end ? this.to : undefined };
  },

  /** The part of the state for a stretch, moved to lie within the trace. @param {number} from @param {number} span */
  at(from, span) {
    span = Math.round(Math.min(Math.max(span, NARROWEST_STRETCH), this.end - firstMoment));
    from = Math.round(Math.min(Math.max(from, firstMoment), this.end - span));
    return { from: from > firstMoment ? from : '', to: from + span < this.end ? from + span : '' };
  },

  /** @param {{start: number, duration: number}} slice */
  around({ start, duration: length }) {
    const span = length > 0 ? Math.max(length * 1.2, NARROWEST_STRETCH) : this.span / 10;
    return this.at(start - (span - length) / 2, span);
  },

  /** @param {number} factor @param {number} anchor the part of the view, from 0 to 1, that stays in place */
  scale(factor, anchor) {
    // At least a nanosecond, or rounding would undo a small step.
    const span = Math.max(Math[factor > 1 ? 'ceil' : 'floor'](this.span * factor), NARROWEST_STRETCH);
    change(this.at(this.from + (this.span - span) * anchor, span), 'stretch');
  },

  /** @param {number} views */
  pan(views) {
    change(this.at(this.from + this.span * views, this.span), 'stretch');
  },

  /** As flags of `report` and `export`. */
  get flags() {
    const spell = (/** @type {number} */ time) => moment(time, 1).replace(/(\.\d*[1-9])0+ |\.0+ | /, '$1').replace('µ', 'u');
    return `--from ${spell(this.from)} --to ${spell(this.to)}`;
  },
};
