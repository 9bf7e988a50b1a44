// How the durations of a method's calls are spread, and the calls of one band.

import { button, element, fill, leftOutNote, tabStop, withArrows } from './dom.js';
import { counted, duration, moment } from './format.js';
import { askCalls, CALLS_AT_ONCE, isServed, Latest } from './source.js';
import { change, state, stateNumber, watcher } from './state.js';
import { stretch } from './stretch.js';

/** Where the band after this one begins. `durations.rs` makes them: two for each doubling. @param {number} from */
function nextBand(from) {
  return from < 16 ? from + 8 : from + 2 ** (from.toString(2).length - 2);
}

export class Spread {
  bars = withArrows(element('div', 'bands'), 'button', (bar) => bar.click());
  scale = element('div', 'foot');
  calls = element('div', 'calls');
  root = element('div', '', element('h3', '', 'Durations: choose a bar for its calls'), this.bars, this.scale, this.calls);
  search = new Latest();
  /** @type {Map<number, HTMLElement>} */
  buttons = new Map();
  methodHasChanged = watcher();
  bandHasChanged = watcher();

  /** @param {(call: import('./cursor.js').Sought) => void} reveal */
  constructor(reveal) {
    this.reveal = reveal;
  }

  /** @param {import('./data.js').Method} method */
  update(method) {
    this.root.hidden = method.spread.length === 0;
    if (!this.root.hidden && this.methodHasChanged(method)) this.drawBars(method);
    const band = stateNumber('band');
    this.buttons.forEach((bar, from) => { bar.ariaPressed = String(from === band); });
    tabStop([...this.buttons.values()], this.buttons.get(band ?? -1) ?? [...this.buttons.values()].at(-1));
    // The list stays while a jump to one of its calls narrows the window.
    if (!this.bandHasChanged(method.id, band)) return;
    this.search.cancel();
    fill(this.calls, []);
    if (band !== undefined) this.list(method, { least: band, most: nextBand(band) - 1, ...isServed ? { ...stretch.window, thread: stateNumber('thread') } : {} });
  }

  /** @param {import('./data.js').Method} method */
  drawBars({ spread }) {
    const counts = new Map(spread);
    const most = Math.max(...counts.values());
    const [first, last] = [spread[0][0], spread[spread.length - 1][0]];
    const bars = [];
    this.buttons.clear();
    for (let from = first; from <= last; from = nextBand(from)) {
      const calls = counts.get(from);
      const title = `${counted(calls ?? 0, 'call')} from ${duration(from)} to ${duration(nextBand(from))}`;
      const bar = calls ? Object.assign(button('', () => change({ band: from }, 'band')), { title, ariaLabel: title }) : element('i');
      // On a scale of logarithms, or the few slow calls would not be seen.
      bar.style.setProperty('--share', `${100 * Math.log1p(calls ?? 0) / Math.log1p(most)}%`);
      if (calls) this.buttons.set(from, bar);
      bars.push(bar);
    }
    fill(this.bars, bars);
    fill(this.scale, [first, nextBand(last)].map((time) => element('span', '', duration(time))));
  }

  /** @param {import('./data.js').Method} method @param {Parameters<typeof askCalls>[1]} query @param {boolean} takesFocus */
  list(method, query, takesFocus = false) {
    fill(this.calls, [element('p', 'muted', 'Looking for the calls…')]);
    this.search.ask((signal) => askCalls(method, query, signal), (calls) => {
      if (state.band === '') return;
      const entries = calls.map((call) => button('entry', () => this.reveal(call),
        element('span', 'name', `at ${moment(call.start, 1000)}`),
        element('span', 'muted cut', `#${call.lane.split('.')[1]}${call.value === null ? '' : `, value ${call.value}`}`),
        element('span', '', duration(call.duration))));
      const last = calls.at(CALLS_AT_ONCE - 1);
      const later = last && button('entry', () => this.list(method, { ...query, from: last.start + 1 }, true), 'Later calls…');
      fill(this.calls, [
        element('h3', '', `Calls from ${duration(query.least)} to ${duration(query.most + 1)}`),
        withArrows(element('div', 'entries', ...entries, later), 'button'),
        !isServed ? leftOutNote('This file has only the longest calls. ringtrace view finds any.')
          : calls.length === 0 && leftOutNote('None of them begins in this stretch.'),
      ]);
      if (takesFocus) entries[0]?.focus();
    });
  }
}
