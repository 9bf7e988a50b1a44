// The sections of the text report, laid out.

import { button, element, fill, leftOutNote, withArrows } from './dom.js';
import { count } from './format.js';
import { watcher } from './state.js';

const BLOCK_ROWS_AT_FIRST = 10;
const OPEN_AT_FIRST = 2;

/** @param {import('./data.js').BlockRow} row @param {[string, boolean][]} columns @param {boolean} isOpen */
function blockRow({ cells, details }, columns, isOpen) {
  return element('tr', '', ...cells.map((text, index) => {
    if (index < cells.length - 1) return element('td', columns[index]?.[1] ? 'number' : '', text);
    if (details.length === 0) return element('td', `name ${columns[index]?.[1] ? 'number' : 'last'}`, text);
    const more = element('details', '', element('summary', '', text), ...details.map((line) => element('div', 'muted', line)));
    return element('td', 'name last', Object.assign(more, { open: isOpen }));
  }));
}

/** @param {[string, boolean][]} columns @param {import('./data.js').BlockRow[]} rows */
function blockTable(columns, rows) {
  const lines = rows.map((row, index) => Object.assign(blockRow(row, columns, index < OPEN_AT_FIRST), { hidden: index >= BLOCK_ROWS_AT_FIRST }));
  const head = element('tr', '', ...columns.map(([title, isRight]) => element('th', isRight ? 'number' : '', title)));
  const more = button('quiet more', () => {
    const hides = !lines[BLOCK_ROWS_AT_FIRST].hidden;
    lines.slice(BLOCK_ROWS_AT_FIRST).forEach((line) => { line.hidden = hides; });
    more.textContent = hides ? `Show all ${count(rows.length)}` : 'Show fewer';
  }, `Show all ${count(rows.length)}`);
  const table = element('table', '', element('thead', '', head), withArrows(element('tbody', '', ...lines), 'summary'));
  return element('div', 'block', table, rows.length > BLOCK_ROWS_AT_FIRST && more);
}

/** @param {import('./data.js').Block} block */
function blockElement(block) {
  switch (block.kind) {
    case 'heading': return element('h2', '', block.title, element('span', 'muted', block.summary));
    case 'sentence': return block.is_hint ? leftOutNote(block.text) : element('p', 'wrap', block.text);
    case 'fixed': return element('pre', '', block.text);
    case 'table': return blockTable(block.columns, block.rows);
  }
}

/** The sections, after a row of links to their headings. @param {[string, import('./data.js').Block[]][]} sections */
export function sectionElements(sections) {
  const root = element('div', 'blocks', ...sections.flatMap(([, blocks]) => blocks.map(blockElement)));
  const links = [...root.querySelectorAll('h2')].map((heading) => button('', () => {
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  }, heading.firstChild?.textContent));
  return [withArrows(element('div', 'switch links', ...links), 'button'), root];
}

/** Every section that no other tab has. */
export class DetailsView {
  id = 'details';
  title = 'Details';
  root = element('div');
  hasChanged = watcher();

  isOffered() {
    return true;
  }

  /** @param {import('./data.js').Page} page */
  update(page) {
    if (this.hasChanged(page)) fill(this.root, sectionElements(page.sections.filter(([name]) => name !== 'allocations')));
  }

  focus() {
    this.root.querySelector('button')?.focus();
  }
}
