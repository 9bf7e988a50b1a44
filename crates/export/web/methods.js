// The table of methods, and all about the chosen one.

import { button, element, fill, leftOutNote, matcher, onKeys, searchBox, shade, toolbar, withArrows } from './dom.js';
import { count, counted, duration, shortName } from './format.js';
import { Listing } from './listing.js';
import { Spread } from './spread.js';
import { change, state, stateNumber, watcher } from './state.js';
import { Table } from './table.js';

/** @typedef {import('./data.js').Method} Method */
/** @typedef {{method: Method, calls: number, total: number, estimated: boolean}} Edge */

const MOST_EDGES = 200;

/** @param {Method} method @param {string} gesture */
function chooseMethod(method, gesture = '') {
  change({ method: method.id, band: '' }, gesture);
}

/** @param {string} title @param {Edge[]} edges @param {boolean} isTimed */
function edgeList(title, edges, isTimed) {
  const size = (/** @type {Edge} */ edge) => isTimed ? edge.total : edge.calls;
  const whole = edges.reduce((sum, edge) => sum + size(edge), 0);
  const entries = edges.sort((a, b) => size(b) - size(a)).slice(0, MOST_EDGES).map((edge) => {
    const entry = button('entry', () => chooseMethod(edge.method),
      element('span', 'name cut', shortName(edge.method.name)),
      element('span', 'muted', `${edge.estimated ? '≈' : ''}${count(edge.calls)}×`),
      // A recursive call's time is counted in the outermost one.
      element('span', '', edge.total > 0 && duration(edge.total)));
    return Object.assign(shade(entry, size(edge), whole), { title: edge.method.name });
  });
  return element('div', title.toLowerCase(), element('h3', '', title), withArrows(element('div', 'entries', ...entries), 'button'),
    edges.length === 0 && element('p', 'muted', 'None'),
    edges.length > MOST_EDGES && leftOutNote(`And ${count(edges.length - MOST_EDGES)} more.`));
}

/** @param {import('./data.js').Page} page @param {Method} method */
function describeMethod({ methods, timed }, method) {
  const { estimated } = method;
  const callers = method.callers.map(([place, calls, total]) => ({ method: methods[place], calls, total, estimated }));
  const callees = methods.flatMap((callee) => callee.callers
    .filter(([place]) => methods[place] === method)
    .map(([, calls, total]) => ({ method: callee, calls, total, estimated: callee.estimated })));
  const facts = [method.image, counted(method.calls, 'call'), method.timedCalls < method.calls && `${count(method.timedCalls)} timed`,
    method.max > 0 && `median ${duration(method.median)} · 99th ${duration(method.p99)} · worst ${duration(method.max)}`];
  return [
    element('div', 'name wrap title', method.name),
    element('p', 'muted wrap', facts.filter(Boolean).join(' · ')),
    edgeList('Callers', callers, timed),
    edgeList('Callees', callees, timed),
    leftOutNote(method.edgesLeftOut && 'Some of its smaller callers or callees are left out.'),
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

/** @param {import('./data.js').Page} page */
function methodColumns({ timed, hasCounted }) {
  /** @type {import('./table.js').Column<Method>[]} */
  const columns = [
    { title: 'Method', text: (method) => method.name, isCode: true, isName: true },
    { title: 'Calls', value: (method) => method.calls, width: 104, hasBar: !timed },
  ];
  if (!timed) return columns;
  columns.push(
    { title: 'Self', value: (method) => method.own, format: duration, width: 84, hasBar: true, mark: markSum },
    { title: 'Total', value: (method) => method.total, format: duration, width: 84, hasBar: true, mark: markSum });
  // It stands before the three columns that are of the timed calls alone.
  if (hasCounted) columns.push({ title: 'Timed', value: (method) => method.timedCalls, width: 84, isMinor: true });
  return columns.concat(
    { title: 'Median', value: (method) => method.median, format: duration, width: 80, mark: markSingle, isMinor: true },
    { title: '99th', value: (method) => method.p99, format: duration, width: 76, mark: markSingle, isMinor: true },
    { title: 'Worst', value: (method) => method.max, format: duration, width: 76, mark: markSingle });
}

export class MethodsView {
  id = 'methods';
  title = 'Methods';
  /** @type {Table<Method>} */
  table = new Table((method) => chooseMethod(method, 'method'), (sort) => change({ sort }));
  search = searchBox('Search methods', 'filter');
  summary = element('p');
  note = element('div');
  about = element('div');
  listing = new Listing();
  rowsHaveChanged = watcher();
  methodHasChanged = watcher();

  /** @param {(call: import('./cursor.js').Sought) => void} reveal */
  constructor(reveal) {
    this.spread = new Spread(reveal);
    this.panel = element('aside', '', this.about, this.spread.root);
    this.root = element('div', '', toolbar(this.search, this.summary),
      element('div', 'split', element('div', '', this.table.root, this.note), this.panel), this.listing.root);
    onKeys(this.search, { Enter: () => this.focus(), ArrowDown: () => this.focus(), Escape: () => this.focus() });
    onKeys(this.table.body, { Enter: () => this.focusPanel() });
    onKeys(this.panel, { Escape: () => this.focus() });
  }

  /** @param {import('./data.js').Page} page */
  isOffered(page) {
    return page.methods.length > 0;
  }

  focus() {
    this.table.focus();
  }

  focusPanel() {
    /** @type {HTMLElement | null} */ (this.panel.querySelector('[tabindex="0"]'))?.focus();
  }

  /** @param {import('./data.js').Page} page */
  update(page) {
    const { table } = this;
    if (this.rowsHaveChanged(page, state.filter, state.sort)) {
      const matches = matcher(state.filter);
      const found = page.methods.filter((method) => matches?.(`${method.name} ${method.image}`) ?? true);
      this.summary.textContent = (matches ? `${count(found.length)} of ` : '') + counted(page.methods.length, 'method');
      fill(this.note, [leftOutNote(page.methodsLeftOut)]);
      table.show(methodColumns(page), found, state.sort, 'Self', 'Calls');
    }
    const method = page.methods.find(({ id }) => id === stateNumber('method')) ?? table.rows.at(0);
    table.choose(method);
    this.panel.hidden = !method;
    if (!method) return;
    const hadFocus = this.about.contains(document.activeElement);
    if (this.methodHasChanged(method)) fill(this.about, describeMethod(page, method));
    this.spread.update(method);
    this.listing.update(page, method);
    if (hadFocus && !this.about.contains(document.activeElement)) this.focusPanel();
  }
}
