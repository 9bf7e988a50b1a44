// The list of keys that `?` shows.

import { button, element } from './dom.js';

/** @type {[string, [keys: string, action: string][]][]} */
const KEYS = [
  ['Anywhere', [
    ['1 2 3 4 5', 'go to a tab'], ['t', 'go to the timeline'], ['/', 'search'], ['w s', 'zoom the timeline in, out'],
    ['a d', 'earlier, later'], ['0', 'the whole trace'], ['?', 'this list'],
  ]],
  ['Timeline', [
    ['← → ↑ ↓', 'mark a neighbour, the caller or a callee'], ['Enter', 'zoom to the mark'], ['e', 'unfold or fold its lane'],
    ['x', 'only its thread, or all again'], ['m', 'open its method'],
  ]],
  ['Flame graph', [
    ['← → ↑ ↓', 'move among the frames'], ['Enter', 'zoom to the frame'], ['Esc', 'zoom out'], ['f', 'focus on its function'],
    ['i', 'invert'], ['n N', 'next, previous match'], ['m', 'open its method'], ['[ ]', 'in Memory, an earlier or later moment'],
  ]],
  ['Tables and lists', [
    ['↑ ↓', 'choose a row'], ['Enter', "a method's callers, or a call on the timeline"], ['Tab', 'the next list'], ['Esc', 'back to the table'],
  ]],
];

export function showKeys() {
  if (document.querySelector('dialog')) return;
  const groups = KEYS.map(([title, keys]) => element('div', '', element('h3', '', title), element('dl', '', ...keys.flatMap(([names, action]) => [
    element('dt', '', ...names.split(' ').map((name) => element('kbd', '', name))), element('dd', '', action),
  ]))));
  const dialog = element('dialog', '', element('div', 'top', element('h2', '', 'Keys'), element('p'), button('quiet', () => dialog.close(), 'Close')),
    element('div', 'halves', ...groups));
  dialog.addEventListener('close', () => dialog.remove());
  document.body.appendChild(dialog).showModal();
}
