// The heap over time, the stacks that hold it, and what the text report says of it.

import { sectionElements } from './blocks.js';
import { button, element, fill, onHover, onKeys, toolbar } from './dom.js';
import { FlameView, isOfMemory } from './flame.js';
import { bytes, moment, ticks } from './format.js';
import { isServed } from './source.js';
import { change, stateNumber, watcher } from './state.js';

/** An arrow key moves the moment by one such part of the chart. */
const MOMENT_STEPS = 40;

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** @param {import('./data.js').Page} page @param {number} start @param {number} end */
function heapChart({ heap }, start, end) {
  const highest = [...heap.points, ...heap.resident].reduce((most, [, size]) => Math.max(most, size), 1) * 1.05;
  const x = (/** @type {number} */ time) => Math.min(Math.max(100 * (time - start) / (end - start), 0), 100);
  const y = (/** @type {number} */ size) => 100 - 100 * size / highest;
  const edge = (/** @type {import('./data.js').Points} */ points) => (
    `M${x(points[0][0])} ${y(points[0][1])}${points.map(([time, size]) => `H${x(time)}V${y(size)}`).join('')}H100`
  );
  const graph = shape('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': 'Live bytes over time' });
  graph.append(shape('path', { class: 'area', d: `${edge(heap.points)}V100H${x(heap.points[0][0])}Z` }), shape('path', { class: 'edge', d: edge(heap.points) }));
  if (heap.resident.length) graph.append(shape('path', { class: 'edge resident', d: edge(heap.resident) }));

  const unit = 1024 ** Math.max(0, Math.floor(Math.log2(highest / 4) / 10));
  const levels = ticks(0, highest / unit, 4).values.map((units) => {
    const level = element('div', 'level', element('span', '', bytes(units * unit).replace(/\.0+ /, ' ')));
    level.style.top = `${y(units * unit)}%`;
    return level;
  });
  const { step, values } = ticks(start, end, 5);
  const times = values.map((time) => {
    const label = element('span', '', moment(time, step));
    label.style.left = `${x(time)}%`;
    return label;
  });
  return [...levels, graph, ...times];
}

/** The peak comes first, since it is what people ask about. @param {import('./data.js').Page} page */
function memoryFlames(page) {
  return page.flames.filter(isOfMemory).sort((a, b) => Number(b.id === 'peakbytes') - Number(a.id === 'peakbytes'));
}

export class MemoryView {
  id = 'memory';
  title = 'Memory';
  start = 0;
  end = 1;
  /** @type {import('./data.js').Page['heap'] | undefined} */
  heap;
  summary = element('p');
  chart = Object.assign(element('div', 'chart'), isServed ? { tabIndex: 0, ariaLabel: 'Choose a moment' } : {});
  needle = element('div', 'needle');
  forget = button('quiet', () => change({ live: '' }));
  sections = element('div');
  hasChanged = watcher();

  /** @param {(name: string) => void} openMethod */
  constructor(openMethod) {
    this.graph = new FlameView(memoryFlames, openMethod);
    this.root = element('div', '', toolbar(this.summary, this.forget), this.chart, this.graph.root, this.sections);
    onHover(this.chart, (event) => {
      const time = this.timeAt(event);
      const [live, resident] = [this.heap?.points, this.heap?.resident].map((points) => points?.findLast(([at]) => at <= time));
      return live && [`${bytes(live[1])} live${resident ? `, ${bytes(resident[1])} resident` : ''}`, `at ${moment(time, (this.end - this.start) / 1000)}`];
    });
    if (!isServed) return;
    this.chart.addEventListener('click', (event) => this.chooseMoment(this.timeAt(event)));
    const step = (/** @type {number} */ direction) => (
      this.chooseMoment((stateNumber('live') ?? this.heap?.peakAt ?? this.start) + direction * (this.end - this.start) / MOMENT_STEPS)
    );
    onKeys(this.chart, { ArrowLeft: () => step(-1), ArrowRight: () => step(1), Escape: () => this.forget.click() });
    onKeys(this.root, { '[': () => step(-1), ']': () => step(1) });
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    const { left, width } = this.chart.getBoundingClientRect();
    return this.start + (event.clientX - left) / width * (this.end - this.start);
  }

  /** @param {number} time */
  chooseMoment(time) {
    change({ live: Math.round(Math.min(Math.max(time, this.start), this.end)), flame: 'livebytes', focus: '' }, 'live');
  }

  /** @param {import('./data.js').Page} page */
  isOffered(page) {
    return page.sections.some(([name]) => name === 'allocations');
  }

  focus() {
    (this.graph.root.hidden ? this.chart : this.graph).focus();
  }

  /** @param {import('./data.js').Page} page */
  update(page) {
    const { heap } = page;
    if (this.hasChanged(page)) {
      Object.assign(this, { heap, start: page.start, end: page.start + Math.max(page.duration, 1) });
      this.chart.hidden = heap.points.length === 0;
      if (!this.chart.hidden) fill(this.chart, [...heapChart(page, this.start, this.end), this.needle]);
      fill(this.summary, this.chart.hidden ? [] : [
        `Live bytes, at most ${heap.estimated ? '≈ ' : ''}${bytes(heap.peak)}. `,
        heap.resident.length > 0 && 'The dashed line is resident memory. ',
        isServed ? 'Click a moment for the stacks that were live then.' : 'ringtrace view has the stacks at any moment.',
      ]);
      fill(this.sections, sectionElements(page.sections.filter(([name]) => name === 'allocations')));
    }
    const live = isServed ? stateNumber('live') : undefined;
    this.forget.hidden = live === undefined;
    this.forget.textContent = `At ${moment(live ?? 0, 1000)} ✕`;
    const part = ((live ?? heap.peakAt) - this.start) / (this.end - this.start);
    this.needle.hidden = !(part >= 0 && part <= 1);
    this.needle.style.left = `${100 * part}%`;
    this.graph.update(page);
  }
}
