// One row of the timeline: a thread's calls, the GC pauses, or the ruler.

import { names, report } from './data.js';
import { button, element, onHover } from './dom.js';
import { colours, duration, fittingName, moment, ticks } from './format.js';

const SLICE_HEIGHT = 18;
const LANE_PADDING = 4;
const CHARACTER_WIDTH = 6.7;

/**
 * @typedef {object} View
 * @property {number} from
 * @property {number} to
 * @property {boolean} isDark
 * @property {Record<'line' | 'muted' | 'pause' | 'label' | 'accent', string>} palette
 * @property {string} font
 * @property {import('./data.js').SlowCall} [marked]
 */

export class Lane {
  canvas = element('canvas');
  label = element('div');
  root = element('div', 'lane', this.label, this.canvas);
  height = SLICE_HEIGHT + 2 * LANE_PADDING;
  width = 1;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
  }

  /** @param {number} time */
  x(time) {
    return (time - this.view.from) / (this.view.to - this.view.from) * this.width;
  }

  /** The left edge and width of a span of time, cut to the canvas. @param {number} start @param {number} length */
  extent(start, length) {
    const left = Math.max(this.x(start), -4);
    return [left, Math.min(this.x(start + length), this.width + 4) - left];
  }

  /** @param {number} x @param {number} start @param {number} length */
  touches(x, start, length) {
    return this.x(start) - 1 <= x && x <= this.x(start + length) + 1;
  }

  draw() {
    this.canvas.style.height = `${this.height}px`;
    this.width = this.canvas.clientWidth;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const context = this.canvas.getContext('2d');
    if (!context) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${this.view.font}`;
    context.textBaseline = 'middle';
    context.fillStyle = this.view.palette.line;
    for (const time of this.marks().values) context.fillRect(Math.round(this.x(time)), 0, 1, this.height);
    this.paint(context);
  }

  marks() {
    return ticks(this.view.from, this.view.to, this.width / 120);
  }

  /** A plain lane is the ruler. @param {CanvasRenderingContext2D} context */
  paint(context) {
    const { step, values } = this.marks();
    context.fillStyle = this.view.palette.muted;
    for (const time of values) {
      const text = moment(time, step);
      const left = this.x(time) + 5;
      if (left + text.length * CHARACTER_WIDTH <= this.width) context.fillText(text, left, this.height / 2);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} top @param {number} height */
  paintPauses(context, top, height) {
    context.fillStyle = this.view.palette.pause;
    context.beginPath();
    for (const [start, length] of report.pauses) {
      const [left, width] = this.extent(start, length);
      if (width >= 0) context.rect(left, top, Math.max(width, 1), height);
    }
    context.fill();
  }

  /** @type {(event: MouseEvent) => {name: string, start: number, length: number} | undefined} */
  find() {
    return undefined;
  }

  describeOnHover() {
    onHover(this.canvas, (event) => {
      const found = event.buttons ? undefined : this.find(event);
      return found && [found.name, `${duration(found.length)}, starting at ${moment(found.start, found.length / 10)}`];
    });
  }
}

export class PauseLane extends Lane {
  /** @param {View} view */
  constructor(view) {
    super(view);
    this.label.append('GC pauses');
    this.describeOnHover();
  }

  /** @override @param {CanvasRenderingContext2D} context */
  paint(context) {
    this.paintPauses(context, LANE_PADDING, SLICE_HEIGHT);
  }

  /** @override @param {MouseEvent} event */
  find(event) {
    const pause = report.pauses.find(([start, length]) => this.touches(event.offsetX, start, length));
    return pause && { name: `GC pause, generation ${pause[2]}`, start: pause[0], length: pause[1] };
  }
}

export class ThreadLane extends Lane {
  /** @param {View} view @param {import('./data.js').Thread} thread @param {number} rowsAtFirst */
  constructor(view, thread, rowsAtFirst) {
    super(view);
    this.thread = thread;
    const allRows = thread.slices.reduce((most, [depth]) => Math.max(most, depth + 1), 1);
    this.rows = Math.min(allRows, rowsAtFirst);
    const fit = () => {
      toggle.textContent = this.rows < allRows ? `Show all ${allRows} levels` : 'Show fewer';
      this.height = Math.max(2, this.rows) * SLICE_HEIGHT + 2 * LANE_PADDING;
    };
    const toggle = button('', () => {
      this.rows = this.rows < allRows ? allRows : rowsAtFirst;
      fit();
      this.draw();
    });
    toggle.hidden = allRows <= rowsAtFirst;
    fit();
    this.label.append(element('div', 'cut', thread.name), element('small', 'cut', thread.label), toggle);
    this.label.title = `${thread.name}, ${thread.label}`;
    this.describeOnHover();
  }

  /** @override @param {CanvasRenderingContext2D} context */
  paint(context) {
    // Of the calls that fall on one pixel, only the first is drawn.
    const paintedUpTo = new Array(this.rows).fill(-Infinity);
    for (const [depth, name, start, length] of this.thread.slices) {
      const [left, width] = this.extent(start, length);
      if (depth >= this.rows || width < 0 || left + width < paintedUpTo[depth]) continue;
      paintedUpTo[depth] = left + Math.max(width, 1);
      this.paintSlice(context, names[name], left, LANE_PADDING + depth * SLICE_HEIGHT, width);
    }
    context.globalAlpha = 0.2;
    this.paintPauses(context, 0, this.height);
    context.globalAlpha = 1;
    const { marked, palette } = this.view;
    if (marked?.thread === this.thread.id) {
      const [left, width] = this.extent(marked.start, marked.duration);
      context.strokeStyle = palette.accent;
      context.lineWidth = 2;
      if (width >= 0) context.strokeRect(left, 1, width, this.height - 2);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {string} name @param {number} left @param {number} top @param {number} width */
  paintSlice(context, name, left, top, width) {
    context.fillStyle = colours(name, false)[Number(this.view.isDark)];
    context.beginPath();
    context.roundRect(left, top, width > 3 ? width - 1 : Math.max(width, 1), SLICE_HEIGHT - 1, width > 6 ? 3 : 0);
    context.fill();
    const textLeft = Math.max(left, 0) + 5;
    const room = Math.floor((left + width - textLeft - 3) / CHARACTER_WIDTH);
    if (room < 4) return;
    const text = fittingName(name, room);
    context.fillStyle = this.view.palette.label;
    context.fillText(text.length <= room ? text : `${text.slice(0, room - 1)}…`, textLeft, top + SLICE_HEIGHT / 2);
  }

  /** @override @param {MouseEvent} event */
  find(event) {
    const row = Math.floor((event.offsetY - LANE_PADDING) / SLICE_HEIGHT);
    const near = this.thread.slices.filter(([depth, , start, length]) => depth === row && this.touches(event.offsetX, start, length));
    const slice = near.sort((a, b) => b[3] - a[3]).at(0);
    return slice && { name: names[slice[1]], start: slice[2], length: slice[3] };
  }
}
