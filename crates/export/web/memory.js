// The heap over time, and who allocates.

import { names, report } from './data.js';
import { card, element, onHover } from './dom.js';
import { bytes, moment, ticks } from './format.js';
import { Table } from './table.js';

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** @param {[time: number, bytes: number][]} points */
function heapChart(points) {
  const start = Math.min(report.start, points[0][0]);
  const end = Math.max(report.start + report.duration, points[points.length - 1][0], start + 1);
  const highest = points.reduce((most, [, size]) => Math.max(most, size), 1) * 1.05;
  const x = (/** @type {number} */ time) => 100 * (time - start) / (end - start);
  const y = (/** @type {number} */ size) => 100 - 100 * size / highest;

  const edge = `M${x(points[0][0])} 100${points.map(([time, size]) => `H${x(time)}V${y(size)}`).join('')}H100`;
  const graph = shape('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': 'Live bytes over time' });
  graph.append(shape('path', { class: 'area', d: `${edge}V100Z` }), shape('path', { class: 'edge', d: edge }));

  const unit = 1024 ** Math.max(0, Math.floor(Math.log2(highest / 4) / 10));
  const levels = ticks(0, highest / unit, 5).values.map((units) => {
    const level = element('div', 'level', element('span', '', bytes(units * unit).replace(/\.0+ /, ' ')));
    level.style.top = `${y(units * unit)}%`;
    return level;
  });
  const { step, values } = ticks(start, end, 8);
  const times = values.map((time) => {
    const label = element('span', '', moment(time, step));
    label.style.left = `${x(time)}%`;
    return label;
  });

  const chart = element('div', 'chart', ...levels, graph, ...times);
  onHover(chart, (event) => {
    const { left, width } = chart.getBoundingClientRect();
    const time = start + (event.clientX - left) / width * (end - start);
    const point = points.findLast(([at]) => at <= time);
    return point && [`${bytes(point[1])} live`, `at ${moment(time, step / 100)}`];
  });
  return chart;
}

/** @param {string} title @param {import('./data.js').Usage[]} rows */
function usageTable(title, rows) {
  return rows.length > 0 && new Table([
    { title, text: (row) => names[row.name], isCode: true, isName: true },
    { title: 'Count', value: (row) => row.count, width: 100 },
    { title: 'Bytes', value: (row) => row.bytes, format: bytes, width: 96, hasBar: true },
    { title: 'Still live', value: (row) => row.live, format: bytes, width: 96, hasBar: true },
  ], rows, 'Bytes').root;
}

export function memorySection() {
  const { heap } = report;
  return card('memory', 'Memory', heap.points.length > 0 && `Live bytes over time, at most ${bytes(heap.peak)}.`, [],
    heap.points.length > 0 && heapChart(heap.points),
    element('div', heap.types.length ? 'halves' : '', usageTable('Allocated by', heap.methods), usageTable('Type', heap.types)),
    ...heap.caveats.map((text) => element('p', 'foot', text)));
}
