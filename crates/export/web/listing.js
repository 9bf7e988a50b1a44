// The source of a method, with what each line sampled and allocated.

import { element, fill, leftOutNote, shade } from './dom.js';
import { bytes, counted } from './format.js';
import { askListing, Latest } from './source.js';
import { watcher } from './state.js';

export class Listing {
  root = element('div', 'source');
  question = new Latest();
  hasChanged = watcher();

  /** @param {import('./data.js').Page} page @param {import('./data.js').Method} method */
  update(page, method) {
    if (!this.hasChanged(method)) return;
    this.root.hidden = !method.file;
    if (this.root.hidden) return this.question.cancel();
    this.question.ask((signal) => askListing(method, signal), (answer) => fill(this.root, [
      element('h3', 'wrap', `${method.file}:${method.line}`),
      'missing' in answer ? leftOutNote(answer.missing) : listingLines(page, method, answer.first, answer.lines),
    ]));
  }
}

/** @param {import('./data.js').Page} page @param {import('./data.js').Method} method @param {number} first @param {string[]} lines */
function listingLines(page, method, first, lines) {
  const samples = lines.map(() => 0);
  const allocated = lines.map(() => 0);
  for (const [file, line, sampled, size] of page.lines) {
    if (page.names[file] !== method.file || line < first || line >= first + lines.length) continue;
    samples[line - first] += sampled;
    allocated[line - first] += size;
  }
  /** @param {number[]} amounts @param {(amount: number) => string} spell */
  const heat = (amounts, spell) => {
    const most = Math.max(...amounts);
    return (/** @type {number} */ index) => most > 0 && shade(element('td', 'number', amounts[index] > 0 && spell(amounts[index])), amounts[index], most);
  };
  const columns = [heat(samples, (amount) => counted(amount, 'sample')), heat(allocated, bytes)];
  const rows = lines.map((text, index) => element('tr', first + index === method.line ? 'chosen' : '',
    element('td', 'number muted', String(first + index)), ...columns.map((cell) => cell(index)), element('td', 'code', text)));
  return Object.assign(element('div', 'lines name', element('table', '', element('tbody', '', ...rows))), { tabIndex: 0, ariaLabel: 'Source' });
}
