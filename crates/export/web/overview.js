// The top of the page: what was traced, whether the trace can be trusted, and its main figures.

import { element, fill } from './dom.js';
import { bytes, count, counted, duration, percent } from './format.js';

/** @param {string} label @param {string} value @param {string} detail */
function tile(label, value, detail) {
  return element('div', 'tile', label, element('b', '', value), detail);
}

/** @param {string} className @param {string[]} sentences */
function sentenceList(className, sentences) {
  return sentences.length > 0 && element('ul', className, ...sentences.map((text) => element('li', 'wrap', text)));
}

/** @param {import('./data.js').Page} page */
function tiles(page) {
  const { heap } = page;
  const about = heap.estimated ? '≈ ' : '';
  return element('div', 'tiles',
    tile('Duration', duration(page.duration), counted(page.threadCount, 'thread')),
    tile('Events', count(page.events), page.dropped ? `${count(page.dropped)} dropped` : 'none dropped'),
    page.methodCount > 0 && tile('Calls', count(page.calls), `of ${counted(page.methodCount, 'method')}`),
    page.samples > 0 && tile('Samples', count(page.samples), page.sampler ? `by ${page.sampler}` : 'of call stacks'),
    page.adaptive && tile('Tracer', `≈ ${duration(page.tracer)}`, 'apart from the methods'),
    page.jit > 0 && tile('JIT', duration(page.jit), 'apart from self times'),
    heap.count > 0 && tile('Allocated', about + bytes(heap.bytes), about + counted(heap.count, 'allocation')),
    heap.peak > 0 && tile('Peak heap', about + bytes(heap.peak), 'live at one time'),
    page.pauseCount > 0 && tile('GC pauses', duration(page.pauseTotal), `${counted(page.pauseCount, 'pause')}, ${percent(page.pauseTotal, page.duration)}`),
    page.thrown > 0 && tile('Exceptions', count(page.thrown), 'thrown'));
}

/** @param {import('./data.js').Status} status @param {import('./data.js').Page | undefined} page */
function pills(status, page) {
  if (status.failure) return [element('span', 'pill bad', 'Unreadable')];
  if (status.phase === 'indexing') return [element('span', 'pill busy', `Indexing, ${Math.floor(100 * status.read / Math.max(1, status.length))}%`)];
  if (status.phase === 'recording') return [element('span', 'pill busy', 'Still recording')];
  if (!page) return [element('span', 'pill busy', 'Reading')];
  return [
    page.problems.length ? element('span', 'pill bad', 'Incomplete trace') : element('span', 'pill', 'Complete trace'),
    page.killed.length > 0 && element('span', 'pill bad', 'Killed'),
  ];
}

/** @param {import('./data.js').Status} status @param {import('./data.js').Page | undefined} page */
export function showOverview(status, page) {
  const [headline, overview] = ['headline', 'overview'].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));
  const command = Object.assign(element('span', 'name muted cut minor', page?.command), { title: page?.command ?? '' });
  fill(headline, [page && element('h1', 'cut', page.title), ...pills(status, page), command]);
  if (!page) return;
  document.title = `${page.title} · ringtrace`;
  const wasOpen = Boolean(overview.querySelector('details')?.open);
  const [note, ...moreNotes] = page.notes;
  const summary = element('summary', '', note, element('b', '', ` ${counted(moreNotes.length, 'more note')}`));
  fill(overview, [
    sentenceList(status.phase === 'recording' ? 'alert advice' : 'alert', [...page.killed, ...page.problems]),
    moreNotes.length ? Object.assign(element('details', 'alert advice', summary, sentenceList('', moreNotes)), { open: wasOpen })
      : sentenceList('alert advice', page.notes),
    tiles(page),
  ]);
}
