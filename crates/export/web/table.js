// A sortable table that builds only the rows that are asked for.

import { button, element, fill, shade } from './dom.js';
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
 */

/** A name whose least telling parts give way first. @param {string} name */
function nameLine(name) {
  const classes = ['outer', 'inner', 'parameters'];
  return element('div', 'parts', ...nameParts(name).map((part, index) => part && element('span', classes[index], part)));
}

/** @template Row */
export class Table {
  /**
   * @param {Column<Row>[]} columns
   * @param {Row[]} rows
   * @param {string} sortedBy a column's title
   * @param {(row: Row) => void} [onChoose]
   */
  constructor(columns, rows, sortedBy, onChoose) {
    this.columns = columns;
    this.rows = rows;
    this.onChoose = onChoose;
    this.sorted = columns.find((column) => column.title === sortedBy) ?? columns[0];
    this.isDescending = true;
    this.shown = ROWS_AT_ONCE;
    /** @type {Row | undefined} */
    this.chosen = undefined;
    /** @type {Map<Row, HTMLElement>} */
    this.lines = new Map();
    this.headings = columns.map((column) => {
      const heading = element('th', column.value ? 'number' : '', button('', () => this.sortBy(column), column.title));
      if (column.width) heading.style.width = `${column.width}px`;
      return heading;
    });
    this.body = element('tbody');
    this.more = button('quiet more', () => {
      this.shown *= 3;
      this.draw();
    });
    this.empty = element('p', 'muted more', 'Nothing matches.');
    const table = element('table', '', element('thead', '', element('tr', '', ...this.headings)), this.body);
    table.style.minWidth = `${columns.reduce((sum, column) => sum + (column.width ?? 170), 0)}px`;
    this.root = element('div', 'rows', table, this.more, this.empty);
    this.draw();
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.shown = ROWS_AT_ONCE;
    this.root.scrollTop = 0;
    this.draw();
  }

  /** @param {Column<Row>} column */
  sortBy(column) {
    this.isDescending = column === this.sorted ? !this.isDescending : Boolean(column.value);
    this.sorted = column;
    this.show(this.rows);
  }

  /** @param {Row} row */
  choose(row) {
    this.chosen = row;
    this.lines.forEach((line, each) => line.classList.toggle('chosen', each === row));
    this.onChoose?.(row);
  }

  draw() {
    const { value, text = () => '' } = this.sorted;
    const sign = this.isDescending ? -1 : 1;
    const { compare } = new Intl.Collator('en');
    const rows = this.rows.toSorted((a, b) => sign * (value ? value(a) - value(b) : compare(text(a), text(b))));
    const direction = this.isDescending ? 'descending' : 'ascending';
    this.headings.forEach((heading, index) => { heading.ariaSort = this.columns[index] === this.sorted ? direction : null; });
    const largest = this.columns.map((column) => rows.reduce((most, row) => Math.max(most, column.value?.(row) ?? 0), 0));
    this.lines = new Map(rows.slice(0, this.shown).map((row) => [row, this.line(row, largest)]));
    fill(this.body, [...this.lines.values()]);
    this.more.hidden = rows.length <= this.shown;
    this.more.textContent = `Show more of the other ${count(rows.length - this.shown)}`;
    this.empty.hidden = rows.length > 0;
  }

  /** @param {Row} row @param {number[]} largest each column's largest value */
  line(row, largest) {
    const line = element('tr', row === this.chosen ? 'chosen' : '', ...this.columns.map((column, index) => {
      if (!column.value) {
        const title = column.text?.(row) ?? '';
        return Object.assign(element('td', column.isCode ? 'name' : 'muted', column.isName ? nameLine(title) : title), { title });
      }
      const text = (column.format ?? count)(column.value(row));
      const cell = element('td', 'number', column.mark?.(row, text) ?? text);
      return column.hasBar ? shade(cell, column.value(row), largest[index]) : cell;
    }));
    if (this.onChoose) {
      line.tabIndex = 0;
      line.addEventListener('click', () => this.choose(row));
      line.addEventListener('keydown', (event) => event.key === 'Enter' && this.choose(row));
    }
    return line;
  }
}
