// The threads along time, and the ways to move through it.

import { report } from './data.js';
import { button, card, element, hideTooltip, onWidthChange } from './dom.js';
import { duration, moment } from './format.js';
import { Lane, PauseLane, ThreadLane } from './lane.js';
import { isDark, onThemeChange, themeColour } from './theme.js';

const NARROWEST_VIEW_NS = 100;
const SHORTEST_DRAG = 4;

function currentLook() {
  const palette = {
    line: themeColour('--line'),
    muted: themeColour('--muted'),
    pause: themeColour('--pause'),
    label: themeColour('--bar-text'),
    accent: themeColour('--accent'),
  };
  return { palette, isDark: isDark(), font: getComputedStyle(document.body).getPropertyValue('--mono') };
}

export class Timeline {
  start = report.start;
  length = Math.max(report.duration, NARROWEST_VIEW_NS);
  /** @type {import('./lane.js').View} */
  view = { from: this.start, to: this.start + this.length, ...currentLook() };
  ruler = new Lane(this.view);
  brush = element('div', 'brush');
  selectors = element('code');
  reset = button('quiet', () => this.zoom(this.start, this.length), 'Reset zoom');

  constructor() {
    const rows = Math.max(3, Math.min(14, Math.floor(24 / report.threads.length)));
    /** @type {Lane[]} */
    this.lanes = report.threads.map((thread) => new ThreadLane(this.view, thread, rows));
    if (report.pauses.length) this.lanes.unshift(new PauseLane(this.view));
    this.lanes.forEach((lane) => this.listen(lane));
    this.ruler.root.className = 'ruler';
    this.brush.hidden = true;
    this.box = element('div', 'lanes', ...this.lanes.map((lane) => lane.root), this.brush);
    const tools = [
      this.step('←', 'Earlier', () => this.pan(-0.4)),
      this.step('→', 'Later', () => this.pan(0.4)),
      this.step('−', 'Zoom out', () => this.scale(2, 0.5)),
      this.step('+', 'Zoom in', () => this.scale(0.5, 0.5)),
      this.reset,
    ];
    const shown = report.shortestSlice ? `Calls longer than ${duration(report.shortestSlice)}` : 'Every call';
    this.root = card('timeline', 'Timeline', 'Drag across a stretch or click a call to zoom in. Ctrl and the wheel zoom too.', tools,
      this.ruler.root, this.box, element('div', 'foot', element('span', '', shown), element('span', '', 'To export this view: ', this.selectors)));
    onWidthChange(this.box, () => this.draw());
    onThemeChange(() => {
      Object.assign(this.view, currentLook());
      this.draw();
    });
  }

  /** @param {string} sign @param {string} title @param {() => void} action */
  step(sign, title, action) {
    return Object.assign(button('quiet', action, sign), { title, ariaLabel: title });
  }

  get span() {
    return this.view.to - this.view.from;
  }

  /** @param {number} from @param {number} span */
  zoom(from, span) {
    span = Math.min(Math.max(span, NARROWEST_VIEW_NS), this.length);
    this.view.from = Math.min(Math.max(from, this.start), this.start + this.length - span);
    this.view.to = this.view.from + span;
    hideTooltip();
    this.draw();
  }

  /** @param {number} start @param {number} length */
  zoomAround(start, length) {
    this.zoom(start - length * 0.1, length * 1.2);
  }

  /** @param {number} factor @param {number} anchor the part of the view, from 0 to 1, that stays in place */
  scale(factor, anchor) {
    const span = Math.max(this.span * factor, NARROWEST_VIEW_NS);
    this.zoom(this.view.from + (this.span - span) * anchor, span);
  }

  /** @param {number} views */
  pan(views) {
    this.zoom(this.view.from + this.span * views, this.span);
  }

  /** @param {import('./data.js').SlowCall} call */
  reveal(call) {
    this.view.marked = call;
    this.zoomAround(call.start, call.duration);
    const lane = this.lanes.find((each) => each instanceof ThreadLane && each.thread.id === call.thread);
    this.box.scrollTop = lane?.root.offsetTop ?? 0;
    this.root.scrollIntoView();
  }

  draw() {
    [this.ruler, ...this.lanes].forEach((lane) => lane.draw());
    this.reset.disabled = this.span >= this.length;
    // Rounded outwards, so that the export holds all that is in view.
    const step = 10 ** Math.max(0, Math.floor(Math.log10(this.span / 100)));
    const spell = (/** @type {number} */ steps) => moment(steps * step, step).replace(' ', '').replace('µ', 'u');
    this.selectors.textContent = `--from ${spell(Math.floor(this.view.from / step))} --to ${spell(Math.ceil(this.view.to / step))}`;
  }

  /** @param {Lane} lane */
  listen(lane) {
    const { canvas } = lane;
    /** @type {number | undefined} */
    let pressedAt;
    /** @param {PointerEvent} event @param {number} anchor */
    const dragged = (event, anchor) => {
      const x = Math.min(Math.max(event.offsetX, 0), lane.width);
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
      Object.assign(this.brush.style, { left: `${canvas.offsetLeft + left}px`, width: `${width}px`, height: `${this.box.scrollHeight}px` });
      this.brush.hidden = false;
    });
    canvas.addEventListener('pointerup', (event) => {
      if (pressedAt === undefined) return;
      const [left, width] = dragged(event, pressedAt);
      const found = lane.find(event);
      if (width >= SHORTEST_DRAG) this.zoom(this.view.from + left / lane.width * this.span, width / lane.width * this.span);
      else if (found) this.zoomAround(found.start, found.length);
    });
    canvas.addEventListener('lostpointercapture', () => {
      pressedAt = undefined;
      this.brush.hidden = true;
    });
    canvas.addEventListener('wheel', (event) => {
      if (event.ctrlKey || event.metaKey) this.scale(1.004 ** event.deltaY, event.offsetX / lane.width);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / lane.width);
      else return;
      event.preventDefault();
    }, { passive: false });
  }
}
