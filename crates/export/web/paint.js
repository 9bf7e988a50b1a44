// Draws the timeline's ruler and lanes on a canvas.

import { bytes, colours, fittingName, moment, ticks } from './format.js';
import { LANE_PADDING, PIXELS_PER_COLUMN, ROW_HEIGHT } from './lane.js';
import { stretch } from './stretch.js';
import { isDark, themeColour } from './theme.js';

const CHARACTER_WIDTH = 6.7;
const TICK_SPACING = 130;

function currentLook() {
  const [line, muted, text, pause, label, cool, bad, wait, card] =
    ['line', 'muted', 'text', 'pause', 'bar-text', 'cool', 'bad', 'wait', 'card'].map((name) => themeColour(`--${name}`));
  const font = `11px ${getComputedStyle(document.body).getPropertyValue('--mono')}`;
  return { line, muted, text, pause, label, cool, bad, wait, card, font, isDark: isDark(), byName: new Map() };
}

let look = currentLook();

export class Painter {
  /** Clears the canvas, down to its grid lines. @param {HTMLCanvasElement} canvas @param {number} height */
  constructor(canvas, height) {
    if (look.isDark !== isDark()) look = currentLook();
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    this.height = height;
    this.from = stretch.from;
    this.span = stretch.span;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { font: look.font, textBaseline: 'middle', fillStyle: look.line });
    this.ticks = ticks(stretch.from, stretch.to, this.width / TICK_SPACING);
    for (const time of this.ticks.values) this.pen.fillRect(Math.round(this.x(time)), 0, 1, height);
  }

  /** @param {number} time */
  x(time) {
    return (time - this.from) / this.span * this.width;
  }

  /** The left edge and width, cut to the canvas. The width is negative outside of it. @param {import('./data.js').Slice} slice */
  extent({ start, duration: length }) {
    const left = Math.max(this.x(start), -4);
    return [left, Math.min(this.x(start + length), this.width + 4) - left];
  }

  ruler() {
    this.pen.fillStyle = look.muted;
    for (const time of this.ticks.values) {
      const text = moment(time, this.ticks.step);
      const left = this.x(time) + 5;
      if (left + text.length * CHARACTER_WIDTH <= this.width) this.pen.fillText(text, left, this.height / 2);
    }
  }

  /** @param {import('./lane.js').Lane} lane @param {number} top */
  lane(lane, top) {
    if (lane.isGraph) return this.graph(lane, top + LANE_PADDING, lane.height - 2 * LANE_PADDING);
    // Of the slices that fall on one pixel, only the first is drawn.
    const paintedUpTo = new Array(lane.rows).fill(-Infinity);
    // A slice that stands for others fills its column.
    const narrowest = lane.hidden !== null || lane.sort === 'samples' ? PIXELS_PER_COLUMN : 1;
    lane.slices.forEach((slice, index) => {
      const [left, width] = this.extent(slice);
      const y = top + LANE_PADDING + slice.row * ROW_HEIGHT;
      if (slice.row >= lane.rows || y < -ROW_HEIGHT || y > this.height || width < 0 || left + width < paintedUpTo[slice.row]) return;
      paintedUpTo[slice.row] = left + Math.max(width, 1);
      if (lane.sort === 'marks') this.mark(slice, left, y, this.x(lane.slices[index + 1]?.start ?? Infinity));
      else this.slice(slice, left, y, Math.max(width, narrowest));
    });
  }

  /** @param {import('./data.js').Slice} slice */
  colour({ kind, name }) {
    if (kind === 'wait' || kind === 'pause') return look[kind];
    if (kind === 'throw' || kind === 'dropped') return look.bad;
    if (kind === 'future' || kind === 'cancelled') return colours(name, true)[Number(look.isDark)];
    if (!look.byName.has(name)) look.byName.set(name, colours(name, false)[Number(look.isDark)]);
    return look.byName.get(name);
  }

  /** @param {import('./data.js').Slice} slice @param {number} left @param {number} top @param {number} width */
  slice(slice, left, top, width) {
    const { pen } = this;
    pen.fillStyle = this.colour(slice);
    pen.fillRect(left, top, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
    if (left + width <= this.width + 1 && ['open', 'unseen', 'cancelled'].includes(slice.kind)) {
      // A frayed end, since the call did not end there.
      pen.fillStyle = look.card;
      for (let gap = 1; gap <= 4 && gap * 7 < width / 2; gap++) pen.fillRect(left + width - gap * 7, top, 5 - gap, ROW_HEIGHT - 1);
    }
    const textLeft = Math.max(left, 0) + 5;
    this.name(slice.name, textLeft, top, left + width - textLeft - 3, slice.kind === 'pause' ? look.card : look.label);
  }

  /** @param {import('./data.js').Slice} slice @param {number} x @param {number} top @param {number} nextX */
  mark(slice, x, top, nextX) {
    const middle = top + ROW_HEIGHT / 2;
    this.pen.fillStyle = slice.kind === 'mark' ? look.cool : look.bad;
    this.pen.fill(new Path2D(`M${x} ${middle - 6}l5 6l-5 6l-5-6z`));
    this.name(slice.name, x + 8, top, Math.min(nextX, this.width) - x - 14, look.muted);
  }

  /** @param {string} name @param {number} left @param {number} top @param {number} width @param {string} colour */
  name(name, left, top, width, colour) {
    const room = Math.floor(width / CHARACTER_WIDTH);
    if (room < 4) return;
    const text = fittingName(name, room);
    this.pen.fillStyle = colour;
    this.pen.fillText(text.length <= room ? text : `${text.slice(0, room - 1)}…`, left, top + ROW_HEIGHT / 2);
  }

  /** @param {import('./lane.js').Lane} lane @param {number} top @param {number} height */
  graph(lane, top, height) {
    const first = Math.max(0, lane.slices.findLastIndex((point) => point.start <= this.from));
    const points = lane.slices.slice(first).filter((point) => point.start <= this.from + this.span);
    if (points.length === 0) return;
    const levels = points.map((point) => Number(point.value));
    const [low, high] = [Math.min, Math.max].map((pick) => levels.reduce((a, b) => pick(a, b), 0));
    const y = (/** @type {number} */ level) => top + height - (level - low) / (high - low || 1) * height;
    const steps = points.map((point, index) => `H${Math.max(this.x(point.start), -4)}V${y(levels[index])}`);
    const edge = `M${Math.max(this.x(points[0].start), -4)} ${y(0)}${steps.join('')}H${this.width}`;
    const { pen } = this;
    Object.assign(pen, { fillStyle: look.cool, strokeStyle: look.cool, lineWidth: 1.2, globalAlpha: 0.18 });
    pen.fill(new Path2D(`${edge}V${y(0)}Z`));
    pen.globalAlpha = 1;
    pen.stroke(new Path2D(edge));
    pen.fillStyle = look.muted;
    pen.fillText(lane.sort === 'heap' ? bytes(high) : high.toLocaleString('en-US'), 4, top + 6);
  }

  /** @param {import('./data.js').Slice} slice @param {number} top @param {number} height */
  outline(slice, top, height) {
    const [left, width] = this.extent(slice);
    Object.assign(this.pen, { strokeStyle: look.text, lineWidth: 2 });
    if (width >= 0) this.pen.strokeRect(width < 6 ? left - 4 : left, top, width < 6 ? width + 8 : width - 1, height);
  }
}
