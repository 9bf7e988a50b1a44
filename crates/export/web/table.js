// A sortable table that builds only the rows that are asked for.

import { button, element, fill, shade, tabStop, withArrows } from './dom.js';
import { count, nameParts } from './format.js';

const ROWS_AT_ONCE = 100;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string} [text] for a column of text
 * @property {(row: Row) => number} [value] for a column of numbers
 * @property {(value: number) => string} [format]
 * @property {(row: Row, text: string) => string} [mark] changes the text of a number, as for an estimate
 * @property {number} [width] in pixels; columns without share the rest
 * @property {boolean} [isCode]
 * @property {boolean} [isName] whether it holds the names of methods
 * @property {boolean} [hasBar]
 * @property {boolean} [isMinor] whether a narrow window goes without it
 */

/** A name whose least telling parts give way first. @param {string} name */
function nameLine(name) {
  const classes = ['outer', 'inner', 'parameters'];
  return element('div', 'parts', ...nameParts(name).map((part, index) => part && element('span', classes[index], part)));
}

/** @template Row */
export class Table {
  /** @type {Column<Row>[]} */
  columns = [];
  /** @type {Row[]} */
  rows = [];
  /** @type {Map<Row, HTMLElement>} */
  lines = new Map();
  /** @type {Row | undefined} */
  chosen;
  shown = ROWS_AT_ONCE;
  head = withArrows(element('tr'), 'button');
  body = withArrows(element('tbody'), 'tr', (line) => line.click());
  empty = element('p', 'muted more', 'Nothing matches.');
  more = button('quiet more', () => {
    this.shown *= 3;
    this.draw();
  });
  root = element('div', 'rows', element('table', '', element('thead', '', this.head), this.body), this.more, this.empty);

  /**
   * @param {(row: Row) => void} onChoose
   * @param {(order: string) => void} onSort gets a column's title, with `~` before it for the reverse of the usual order
   */
  constructor(onChoose, onSort) {
    this.onChoose = onChoose;
    this.onSort = onSort;
  }

  /** @param {Column<Row>[]} columns @param {Row[]} rows @param {string[]} orders the first that names a column holds */
  show(columns, rows, ...orders) {
    const named = (/** @type {string} */ order) => columns.find((column) => column.title === order.replace('~', ''));
    const order = orders.find(named) ?? '';
    const sorted = named(order) ?? columns[0];
    const { value, text = () => '' } = sorted;
    const sign = Boolean(value) === order.startsWith('~') ? 1 : -1;
    const { compare } = new Intl.Collator('en');
    this.rows = rows.toSorted((a, b) => sign * (value ? value(a) - value(b) : compare(text(a), text(b))));
    this.columns = columns;
    this.shown = ROWS_AT_ONCE;

    const hadFocus = this.head.contains(document.activeElement);
    const buttons = columns.map(({ title }) => button('', () => this.onSort(title === order ? `~${title}` : title), title));
    fill(this.head, columns.map((column, index) => {
      const heading = element('th', `${column.value ? 'number' : ''} ${column.isMinor ? 'minor' : ''}`, buttons[index]);
      if (column.width) heading.style.width = `${column.width}px`;
      if (column === sorted) heading.ariaSort = sign < 0 ? 'descending' : 'ascending';
      return heading;
    }));
    tabStop(buttons, buttons[columns.indexOf(sorted)]);
    if (hadFocus) buttons[columns.indexOf(sorted)].focus();
    this.draw();
  }

  /** @param {Row | undefined} row */
  choose(row) {
    this.chosen = row;
    this.lines.forEach((line, each) => line.classList.toggle('chosen', each === row));
    tabStop([...this.lines.values()], row && this.lines.get(row));
  }

  focus() {
    /** @type {HTMLElement | null} */ (this.body.querySelector('[tabindex="0"]'))?.focus();
  }

  draw() {
    const { rows } = this;
    const focusedAt = [...this.body.children].indexOf(document.activeElement ?? this.body);
    const largest = this.columns.map((column) => rows.reduce((most, row) => Math.max(most, column.value?.(row) ?? 0), 0));
    this.lines = new Map(rows.slice(0, this.shown).map((row) => [row, this.line(row, largest)]));
    fill(this.body, [...this.lines.values()]);
    this.choose(this.chosen);
    [...this.lines.values()][focusedAt]?.focus({ preventScroll: true });
    this.more.hidden = rows.length <= this.shown;
    this.more.textContent = `Show more of the other ${count(rows.length - this.shown)}`;
    this.empty.hidden = rows.length > 0;
  }

  /** @param {Row} row @param {number[]} largest each column's largest value */
  line(row, largest) {
    const line = element('tr', '', ...this.columns.map((column, index) => {
      const cell = tableCell(column, row, largest[index]);
      cell.classList.toggle('minor', Boolean(column.isMinor));
      return cell;
    }));
    line.addEventListener('click', () => this.onChoose(row));
    return line;
  }
}

/** @template Row @param {Column<Row>} column @param {Row} row @param {number} largest */
function tableCell(column, row, largest) {
  if (!column.value) {
    const title = column.text?.(row) ?? '';
    return Object.assign(element('td', column.isCode ? 'name' : 'muted', column.isName ? nameLine(title) : title), { title });
  }
  const text = (column.format ?? count)(column.value(row));
  const cell = element('td', 'number', column.mark?.(row, text) ?? text);
  return column.hasBar ? shade(cell, column.value(row), largest) : cell;
}
