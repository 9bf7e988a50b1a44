// The slowest calls, and what each spent its time on.

import { button, Choices, element, fill, leftOutNote, onKeys, shade, toolbar } from './dom.js';
import { count, counted, duration, moment, shortName } from './format.js';
import { change, state, watcher } from './state.js';
import { Table } from './table.js';

/** @typedef {import('./data.js').SlowCall} SlowCall */

/** @param {SlowCall} call @param {string[]} names */
function describeCall(call, names) {
  /** @param {string} title @param {string} times @param {number} total */
  const entry = (title, times, total) => Object.assign(shade(element('div', 'entry',
    element('span', 'name cut', shortName(title)), element('span', 'muted', times), element('span', '', duration(total))), total, call.duration), { title });
  return [
    element('div', 'name wrap title', names[call.name]),
    element('p', 'muted wrap', `${duration(call.duration)} from ${moment(call.start, 1000)}, on ${call.threadName}`),
    leftOutNote(call.clipped ? 'It is cut off at the edge of the window.' : !call.ended && 'It had not ended when the trace did.'),
    call.value && element('p', 'name wrap', call.value),
    element('h3', '', 'Spent on'),
    ...call.spent.map(([name, calls, total]) => entry(names[name], `${count(calls)}×`, total)),
    entry('its own code', '', call.own),
    leftOutNote(call.moreSpent > 0 && `And on ${counted(call.moreSpent, 'more method')}.`),
    call.gc > 0 && element('p', 'muted', `GC pauses took ${duration(call.gc)} of this.`),
    call.states.length > 0 && element('h3', '', 'Running or waiting'),
    ...call.states.map(([name, total]) => element('p', 'wrap', `${duration(total)} ${names[name]}`)),
  ];
}

/** @param {SlowCall[]} calls @param {string[]} names */
function slowColumns(calls, names) {
  /** @type {import('./table.js').Column<SlowCall>[]} */
  const columns = [
    { title: 'Method', text: (call) => names[call.name], isCode: true, isName: true },
    { title: 'Duration', value: (call) => call.duration, format: duration, width: 104, hasBar: true, mark: (call, text) => (call.ended && !call.clipped ? text : `≥ ${text}`) },
    { title: 'Start', value: (call) => call.start, format: (start) => moment(start, 1000), width: 110, isMinor: true },
    { title: 'Thread', text: (call) => call.threadName, width: 160, isMinor: true },
  ];
  return calls.some((call) => call.value) ? columns.concat({ title: 'Value', text: (call) => call.value, width: 140, isCode: true }) : columns;
}

/** @param {SlowCall} call */
function slowKey(call) {
  return `${call.thread}_${call.start}_${call.duration}`;
}

export class SlowestView {
  id = 'slowest';
  title = 'Slowest calls';
  /** @type {Table<SlowCall>} */
  table = new Table((call) => change({ call: slowKey(call) }, 'call'), (sort) => change({ sort }));
  lists = new Choices('switch', (list) => change({ list }));
  /** @type {string[]} */
  names = [];
  panel = element('aside');
  rowsHaveChanged = watcher();

  /** @param {(call: import('./cursor.js').Sought) => void} reveal */
  constructor(reveal) {
    const show = () => {
      const call = this.table.chosen;
      if (call) reveal({ lane: `calls.${call.thread}`, name: this.names[call.name], start: call.start, duration: call.duration });
    };
    onKeys(this.table.body, { Enter: show });
    this.table.body.addEventListener('dblclick', show);
    this.root = element('div', '', toolbar(this.lists.root, element('p'), button('quiet', show, 'Show on the timeline')),
      element('div', 'split', this.table.root, this.panel));
  }

  /** @param {import('./data.js').Page} page */
  isOffered(page) {
    return page.slow.length > 0;
  }

  focus() {
    this.table.focus();
  }

  /** @param {import('./data.js').Page} page */
  update({ slow, names }) {
    const list = slow.find(({ title }) => title === state.list) ?? slow[0];
    this.names = names;
    this.lists.show(slow.map(({ title }) => ({ id: title, title })), list.title);
    if (this.rowsHaveChanged(list, state.sort)) this.table.show(slowColumns(list.calls, names), list.calls, state.sort, 'Duration');
    const call = list.calls.find((each) => slowKey(each) === state.call) ?? this.table.rows[0];
    this.table.choose(call);
    fill(this.panel, describeCall(call, names));
  }
}
