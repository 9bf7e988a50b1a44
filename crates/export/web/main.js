// Puts the views together, and keeps them in step with the state and with a growing trace.

import { DetailsView } from './blocks.js';
import { Choices, element, onKeys } from './dom.js';
import { FlameView, isOfMemory } from './flame.js';
import { showKeys } from './keys.js';
import { MemoryView } from './memory.js';
import { MethodsView } from './methods.js';
import { showOverview } from './overview.js';
import { SlowestView } from './slowest.js';
import { askHeadings, askPage, askStatus, isServed, Latest, showFailure, whileBusy } from './source.js';
import { change, onStateChange, state, stateNumber, watcher } from './state.js';
import { stretch } from './stretch.js';
import { switchTheme } from './theme.js';
import { Timeline } from './timeline.js';

/** The tables wait for a gesture to end, since they take longer than the timeline. */
const PAGE_AFTER_MS = 250;
const POLL_MS = 700;

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((done) => { setTimeout(done, milliseconds); });
}

class Viewer {
  /** @type {import('./data.js').Status | undefined} */
  status;
  /** @type {import('./data.js').Page | undefined} */
  page;
  pageQuestion = new Latest();
  isAskingForPage = false;
  queryHasChanged = watcher();
  timeline = new Timeline((name) => this.openMethod(name));
  views = [
    new FlameView((page) => page.flames.filter((flame) => !isOfMemory(flame)), (name) => this.openMethod(name)),
    new MethodsView((call) => this.timeline.reveal(call)),
    new SlowestView((call) => this.timeline.reveal(call)),
    new MemoryView((name) => this.openMethod(name)),
    new DetailsView(),
  ];
  tabs = new Choices('tabs', (tab) => change({ tab }));
  scope = element('p', 'muted cut');
  panel = Object.assign(element('section', 'card', element('nav', '', this.tabs.root, this.scope), ...this.views.map(({ id, root }) => (
    Object.assign(element('div', 'view', root), { id, hidden: true })
  ))), { id: 'panel' });

  get offered() {
    const { page } = this;
    return page ? this.views.filter((view) => view.isOffered(page)) : [];
  }

  get view() {
    return this.offered.find(({ id }) => id === state.tab) ?? this.offered.at(0);
  }

  /** @param {number} place */
  goToTab(place) {
    const view = this.offered.at(place);
    if (view) change({ tab: view.id });
    view?.focus();
  }

  /** @param {string} name */
  openMethod(name) {
    const method = this.page?.methods.find((each) => each.name === name);
    if (!method) return;
    change({ tab: 'methods', method: method.id, band: '' });
    this.view?.focus();
  }

  /** Asks for the tables anew if the choice has changed, or if they are idle and the trace has grown. */
  refresh(hasGrown = false) {
    if (!this.status || this.status.phase === 'indexing') return;
    const query = isServed ? { ...stretch.window, thread: stateNumber('thread'), live: stateNumber('live') } : {};
    const isNew = this.queryHasChanged(JSON.stringify(query), this.status.phase);
    if (!isNew && (!hasGrown || this.isAskingForPage)) return;
    this.isAskingForPage = true;
    if (isNew) document.body.classList.add('stale');
    this.pageQuestion.ask(async (signal) => {
      if (this.page) await pause(PAGE_AFTER_MS);
      return askPage(query, signal);
    }, (page) => {
      Object.assign(this, { page, isAskingForPage: false });
      document.body.classList.remove('stale');
      showFailure(this.status?.failure);
      if (this.status) showOverview(this.status, page);
      this.timeline.lanes.setHeap(page.heap.points);
      this.timeline.update();
      this.draw();
    });
  }

  draw() {
    const { page, view } = this;
    const isWhole = !isServed && (state.from || state.to);
    const scope = [page?.selection && `Selected: ${page.selection}.`, isWhole && 'In a file, these do not follow the timeline. In ringtrace view they do.'];
    this.scope.textContent = page ? scope.filter(Boolean).join(' ') : 'Reading the trace…';
    this.scope.title = this.scope.textContent;
    this.tabs.show(this.offered, view?.id);
    for (const each of this.views) /** @type {HTMLElement} */ (each.root.parentElement).hidden = each !== view;
    if (page) view?.update(page);
  }

  async poll() {
    const [status, before] = [await askStatus(), this.status];
    const hasGrown = status.read !== before?.read || status.phase !== before.phase;
    if (hasGrown) this.timeline.lanes.setHeadings(await askHeadings());
    this.status = status;
    stretch.length = status.duration;
    showFailure(status.failure);
    // The verdict of a page from while it was recording does not hold for the finished trace.
    if (hasGrown) showOverview(status, status.phase === before?.phase ? this.page : undefined);
    this.timeline.update();
    this.refresh(hasGrown);
    return status.phase !== 'ready' && !status.failure;
  }

  async follow() {
    while (await whileBusy(this.poll())) await pause(this.status?.phase === 'indexing' ? POLL_MS / 3 : POLL_MS);
  }
}

const viewer = new Viewer();
document.querySelector('main')?.append(viewer.timeline.root, viewer.panel);
document.getElementById('theme')?.addEventListener('click', switchTheme);
document.getElementById('keys')?.addEventListener('click', showKeys);
onStateChange(() => {
  viewer.refresh();
  viewer.draw();
});
onKeys(document, {
  ...Object.fromEntries(viewer.views.map((_, place) => [place + 1, () => viewer.goToTab(place)])),
  t: () => viewer.timeline.focus(),
  w: () => stretch.scale(0.5, viewer.timeline.cursor.anchor),
  s: () => stretch.scale(2, viewer.timeline.cursor.anchor),
  a: () => stretch.pan(-0.25),
  d: () => stretch.pan(0.25),
  0: () => change({ from: '', to: '' }),
  '/': () => viewer.view?.root.querySelector('input')?.focus(),
  '?': showKeys,
});
viewer.draw();
viewer.follow().catch(showFailure);
