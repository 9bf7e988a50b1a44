// Building blocks. Text from a trace only ever becomes a text node, never markup.

import { change, onStateChange, state } from './state.js';

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Child[]} children
 */
export function element(tag, className = '', ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, children);
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
}

/** @param {string} className @param {() => void} action @param {Child[]} children */
export function button(className, action, ...children) {
  const made = element('button', className, ...children);
  made.addEventListener('click', action);
  return made;
}

/** A small button whose sign needs words. @param {string} sign @param {string} title @param {() => void} action */
export function tool(sign, title, action) {
  return Object.assign(button('quiet', action, sign), { title, ariaLabel: title });
}

/** An input that holds one key of the state. @param {string} label @param {import('./state.js').StateKey} key */
export function searchBox(label, key) {
  const input = element('input');
  Object.assign(input, { type: 'search', placeholder: label, ariaLabel: label, spellcheck: false, value: state[key] });
  input.addEventListener('input', () => change({ [key]: input.value }, key));
  onStateChange(() => {
    if (input.value !== state[key]) input.value = state[key];
  });
  return input;
}

/** A text matches if it has every word, in any case. @param {string} query */
export function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length ? (/** @type {string} */ text) => words.every((word) => text.toLowerCase().includes(word)) : undefined;
}

/** Makes `chosen`, or else the first, the one of `items` that Tab stops at. @param {HTMLElement[]} items @param {HTMLElement} [chosen] */
export function tabStop(items, chosen = undefined) {
  for (const item of items) item.tabIndex = item === (chosen ?? items[0]) ? 0 : -1;
}

/**
 * Lets the arrow keys move among the matches of `selector`, which then take one Tab together.
 * @template {HTMLElement} Group
 * @param {Group} group @param {string} selector @param {(item: HTMLElement) => void} [onMove]
 */
export function withArrows(group, selector, onMove = undefined) {
  const items = () => /** @type {HTMLElement[]} */ ([...group.querySelectorAll(selector)]);
  tabStop(items());
  group.addEventListener('keydown', (event) => {
    const all = items().filter((item) => item.offsetParent);
    const at = all.findIndex((item) => item === event.target);
    /** @type {Record<string, number>} */
    const places = { ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: all.length };
    if (at < 0 || event.altKey || !(event.key in places)) return;
    event.preventDefault();
    const next = all[Math.min(Math.max(places[event.key], 0), all.length - 1)];
    tabStop(items(), next);
    next.focus();
    onMove?.(next);
  });
  return group;
}

/** Runs the action that has the name of the key. @param {EventTarget} target @param {Record<string, () => void>} actions */
export function onKeys(target, actions) {
  target.addEventListener('keydown', (given) => {
    const event = /** @type {KeyboardEvent} */ (given);
    const isTyping = event.target instanceof HTMLInputElement && event.target !== target;
    const key = event.shiftKey && event.key === 'Enter' ? 'ShiftEnter' : event.key;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || isTyping || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    actions[key]();
  });
}

/** Buttons of which one is pressed. */
export class Choices {
  /** @type {Map<string, HTMLElement>} */
  buttons = new Map();

  /** @param {string} className @param {(id: string) => void} choose */
  constructor(className, choose) {
    this.choose = choose;
    this.root = withArrows(element('div', className), 'button', (item) => item.click());
  }

  /** @param {{id: string, title: string}[]} options @param {string | undefined} chosen */
  show(options, chosen) {
    // They are kept where possible, since one may have the focus.
    if (options.map(({ id }) => id).join() !== [...this.buttons.keys()].join()) {
      this.buttons = new Map(options.map(({ id }) => [id, button('', () => this.choose(id))]));
      fill(this.root, [...this.buttons.values()]);
    }
    for (const { id, title } of options) Object.assign(this.buttons.get(id) ?? {}, { textContent: title, ariaPressed: String(id === chosen) });
    tabStop([...this.buttons.values()], this.buttons.get(chosen ?? ''));
  }
}

/** @param {Child[]} children */
export function toolbar(...children) {
  return element('div', 'top', ...children);
}

/** Says in its place that something is left out. @param {string | false | null | undefined} text */
export function leftOutNote(text) {
  return text && element('p', 'left-out', text);
}

/**
 * Shades an element by its part of a whole.
 * @template {HTMLElement} Target
 * @param {Target} target @param {number} part @param {number} whole
 */
export function shade(target, part, whole) {
  target.classList.add('share');
  target.style.setProperty('--share', `${whole > 0 ? Math.min(100, 100 * part / whole) : 0}%`);
  return target;
}

const tooltip = /** @type {HTMLElement} */ (document.getElementById('tooltip'));

/**
 * Shows a title and a line beside the pointer, wherever `describe` has something to say.
 * @param {HTMLElement} target @param {(event: PointerEvent) => [string, string] | undefined} describe
 */
export function onHover(target, describe) {
  target.addEventListener('pointerleave', hideTooltip);
  target.addEventListener('pointermove', (event) => {
    const text = describe(event);
    tooltip.hidden = !text;
    if (!text) return;
    fill(tooltip, [element('div', 'name wrap', text[0]), element('div', 'muted', text[1])]);
    tooltip.style.left = '0';
    const { width, height } = tooltip.getBoundingClientRect();
    const below = event.clientY + 18;
    tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - width - 24))}px`;
    tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 10}px`;
  });
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/** Calls `draw` whenever the width of `target` changes, and once at first. @param {Element} target @param {() => void} draw */
export function onWidthChange(target, draw) {
  let width = -1;
  new ResizeObserver(() => {
    if (target.clientWidth === width) return;
    width = target.clientWidth;
    // Drawing changes heights, which an observer may not do.
    setTimeout(draw);
  }).observe(target);
}
