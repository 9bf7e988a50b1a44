// The table of methods, with the callers and callees of the chosen one.

import { methods, names, report } from './data.js';
import { button, card, element, fill, searchBox, shade } from './dom.js';
import { count, counted, duration, shortName } from './format.js';
import { Table } from './table.js';

/** @typedef {import('./data.js').Method} Method */
/** @typedef {{method: Method, calls: number, total: number, estimated: boolean}} Edge */

const MOST_EDGES = 200;

/** @param {string} title @param {Edge[]} edges @param {(method: Method) => void} choose */
function edgeList(title, edges, choose) {
  const size = (/** @type {Edge} */ edge) => report.timed ? edge.total : edge.calls;
  const whole = edges.reduce((sum, edge) => sum + size(edge), 0);
  const entries = edges.sort((a, b) => size(b) - size(a)).slice(0, MOST_EDGES).map((edge) => {
    const name = names[edge.method.name];
    const entry = button('entry', () => choose(edge.method),
      element('span', 'name cut', shortName(name)),
      element('span', 'muted', `${edge.estimated ? '≈' : ''}${count(edge.calls)}×`),
      // A recursive call's time is counted in the outermost one.
      element('span', '', edge.total > 0 && duration(edge.total)));
    return Object.assign(shade(entry, size(edge), whole), { title: name });
  });
  return element('div', title.toLowerCase(), element('h3', '', title), ...entries,
    edges.length === 0 && element('p', 'muted', 'None'),
    edges.length > MOST_EDGES && element('p', 'muted', `and ${count(edges.length - MOST_EDGES)} more`));
}

/** @param {Method} method @param {(method: Method) => void} choose */
function describeMethod(method, choose) {
  const { estimated } = method;
  const callers = method.callers.map(([index, calls, total]) => ({ method: methods[index], calls, total, estimated }));
  const callees = methods.flatMap((callee) => callee.callers
    .filter(([index]) => methods[index] === method)
    .map(([, calls, total]) => ({ method: callee, calls, total, estimated: callee.estimated })));
  const facts = [names[method.image], names[method.place], counted(method.calls, 'call'),
    method.timedCalls < method.calls && `${count(method.timedCalls)} timed`];
  return [
    element('div', 'name wrap', names[method.name]),
    element('p', 'muted wrap', facts.filter(Boolean).join(' · ')),
    edgeList('Callers', callers, choose),
    edgeList('Callees', callees, choose),
  ];
}

/** @param {Method} method @param {string} text */
function markSum(method, text) {
  return method.estimated ? `≈${text}` : text;
}

/** A method that was only ever counted has no times of single calls. @param {Method} method @param {string} text */
function markSingle(method, text) {
  return method.timedCalls === 0 && method.max === 0 ? '–' : text;
}

export function methodsSection() {
  /** @type {import('./table.js').Column<Method>[]} */
  const columns = [
    { title: 'Method', text: (method) => names[method.name], isCode: true, isName: true },
    { title: 'Calls', value: (method) => method.calls, width: 104, hasBar: !report.timed },
  ];
  if (report.timed) {
    columns.push(
      { title: 'Self', value: (method) => method.own, format: duration, width: 84, hasBar: true, mark: markSum },
      { title: 'Total', value: (method) => method.total, format: duration, width: 84, hasBar: true, mark: markSum },
      { title: 'Median', value: (method) => method.median, format: duration, width: 80, mark: markSingle },
      { title: '99th', value: (method) => method.p99, format: duration, width: 76, mark: markSingle },
      { title: 'Worst', value: (method) => method.max, format: duration, width: 76, mark: markSingle });
    if (methods.some((method) => method.timedCalls < method.calls)) {
      // It stands before the three columns that are of the timed calls alone.
      columns.splice(-3, 0, { title: 'Timed', value: (method) => method.timedCalls, width: 84 });
    }
  }
  const panel = element('aside');
  /** @type {Table<Method>} */
  const table = new Table(columns, methods, report.timed ? 'Self' : 'Calls', (method) => {
    fill(panel, describeMethod(method, (other) => table.choose(other)));
    panel.scrollTop = 0;
  });
  table.choose([...table.lines.keys()][0]);
  const summary = element('span', '', counted(methods.length, 'method'));
  const search = searchBox('Search methods and images', (matches) => {
    const found = methods.filter((method) => matches?.(`${names[method.name]} ${names[method.image]}`) ?? true);
    summary.textContent = (matches ? `${count(found.length)} of ` : '') + counted(methods.length, 'method');
    table.show(found);
  });
  return card('methods', 'Methods', summary, [search], element('div', 'split', table.root, panel));
}
