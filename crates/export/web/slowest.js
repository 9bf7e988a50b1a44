// The slowest calls, and what each spent its time on.

import { names, report } from './data.js';
import { button, card, choices, element, fill, shade } from './dom.js';
import { count, duration, moment, shortName } from './format.js';
import { Table } from './table.js';

/** @typedef {import('./data.js').SlowCall} SlowCall */

/** @param {SlowCall} call @param {((call: SlowCall) => void) | undefined} reveal */
function describeCall(call, reveal) {
  /** @param {string} title @param {string} times @param {number} total */
  const entry = (title, times, total) => Object.assign(shade(element('div', 'entry',
    element('span', 'name cut', shortName(title)), element('span', 'muted', times), element('span', '', duration(total))), total, call.duration), { title });
  return [
    element('div', 'name wrap', names[call.name]),
    element('p', 'muted wrap', `${duration(call.duration)} on ${call.threadName}`),
    call.value && element('p', 'name wrap', call.value),
    element('h3', '', 'Spent on'),
    ...call.spent.map(([name, calls, total]) => entry(names[name], `${count(calls)}×`, total)),
    entry('its own code', '', call.own),
    call.gc > 0 && element('p', 'muted', `GC pauses took ${duration(call.gc)} of this.`),
    call.states.length > 0 && element('h3', '', 'Running or waiting'),
    ...call.states.map(([name, total]) => element('p', 'wrap', `${duration(total)} ${names[name]}`)),
    reveal && button('quiet', () => reveal(call), 'Show on the timeline'),
  ];
}

/** @param {((call: SlowCall) => void) | undefined} reveal */
export function slowestSection(reveal) {
  /** @type {import('./table.js').Column<SlowCall>[]} */
  const columns = [
    { title: 'Method', text: (call) => names[call.name], isCode: true, isName: true },
    { title: 'Duration', value: (call) => call.duration, format: duration, width: 110, hasBar: true },
    { title: 'Start', value: (call) => call.start, format: (start) => moment(start, 1000), width: 110 },
    { title: 'Thread', text: (call) => call.threadName, width: 170 },
  ];
  if (report.slow.some((list) => list.calls.some((call) => call.value))) {
    columns.push({ title: 'Value', text: (call) => call.value, width: 140, isCode: true });
  }
  const panel = element('aside');
  const table = new Table(columns, [], 'Duration', (call) => fill(panel, describeCall(call, reveal)));
  /** @param {number} index */
  const show = (index) => {
    table.show(report.slow[index].calls);
    table.choose([...table.lines.keys()][0]);
  };
  show(0);
  const lists = report.slow.length > 1 && choices(report.slow.map((list) => list.title), show);
  return card('slowest', 'Slowest calls', '', [lists], element('div', 'split', table.root, panel));
}
