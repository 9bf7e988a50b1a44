// The top of the page, and the details at its end.

import { names, report } from './data.js';
import { card, element } from './dom.js';
import { bytes, count, counted, duration, percent } from './format.js';
import { Table } from './table.js';

/** @param {string} label @param {string} value @param {string} detail */
function tile(label, value, detail) {
  return element('div', 'tile', label, element('b', '', value), detail);
}

/** @param {string} className @param {string[]} sentences */
function sentenceList(className, sentences) {
  return sentences.length > 0 && element('ul', className, ...sentences.map((text) => element('li', 'wrap', text)));
}

export function overviewSection() {
  const { heap, problems, processes } = report;
  const about = heap.estimated ? '≈ ' : '';
  const thrown = report.exceptions.reduce((sum, [, times]) => sum + times, 0);
  const status = problems.length ? element('span', 'pill bad', 'Incomplete trace') : element('span', 'pill', 'Complete trace');
  const section = element('section', '',
    element('div', 'headline', element('h1', 'wrap', report.title), status),
    element('p', 'name muted cut', processes[0]?.command),
    report.selection && element('p', 'muted wrap', `Selected: ${report.selection}`),
    sentenceList('alert', problems),
    sentenceList('alert advice', report.notes),
    element('div', 'tiles',
      tile('Duration', duration(report.duration), counted(report.threadCount, 'thread')),
      tile('Events', count(report.events), report.dropped ? `${count(report.dropped)} dropped` : 'none dropped'),
      report.methodCount > 0 && tile('Calls', count(report.calls), `of ${counted(report.methodCount, 'method')}`),
      report.samples > 0 && tile('Samples', count(report.samples), report.sampler ? `by ${report.sampler}` : 'of call stacks'),
      report.adaptive && tile('Tracer', `≈ ${duration(report.tracer)}`, 'apart from the methods'),
      report.jit > 0 && tile('JIT', duration(report.jit), 'apart from self times'),
      heap.count > 0 && tile('Allocated', about + bytes(heap.bytes), about + counted(heap.count, 'allocation')),
      heap.peak > 0 && tile('Peak heap', about + bytes(heap.peak), 'live at one time'),
      report.pauseCount > 0 && tile('GC pauses', duration(report.pauseTotal),
        `${counted(report.pauseCount, 'pause')}, ${percent(report.pauseTotal, report.duration)}`),
      thrown > 0 && tile('Exceptions', count(thrown), `of ${counted(report.exceptions.length, 'type')}`)));
  return Object.assign(section, { id: 'overview' });
}

export function detailsSection() {
  const processes = new Table([
    { title: 'Process', text: (process) => String(process.pid), width: 90 },
    { title: 'Command', text: (process) => process.command, isCode: true },
    { title: 'Ending', text: (process) => process.ending, width: 290 },
  ], report.processes, 'Process');
  processes.sortBy(processes.sorted);
  const exceptions = new Table([
    { title: 'Exception', text: ([name]) => names[name], isCode: true },
    { title: 'Thrown', value: ([, times]) => times, width: 130, hasBar: true },
  ], report.exceptions, 'Thrown');
  return card('details', 'Details', '', [],
    element('div', report.exceptions.length ? 'halves' : '', processes.root, report.exceptions.length > 0 && exceptions.root),
    report.folded.length > 0 && element('h3', '', 'Folded away to keep this page small'),
    sentenceList('muted', report.folded));
}
