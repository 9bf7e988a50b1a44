// Building blocks. Text from a trace only ever becomes a text node, never markup.

/** @typedef {Node | string | false | undefined} Child */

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

/** @param {string} label @param {(matches: ((text: string) => boolean) | undefined) => void} search */
export function searchBox(label, search) {
  const input = element('input');
  Object.assign(input, { type: 'search', placeholder: label, ariaLabel: label, spellcheck: false });
  input.addEventListener('input', () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    search(words.length ? (text) => words.every((word) => text.toLowerCase().includes(word)) : undefined);
  });
  return input;
}

/** @param {string[]} labels @param {(index: number) => void} choose */
export function choices(labels, choose) {
  const buttons = labels.map((label, index) => button('', () => {
    press(index);
    choose(index);
  }, label));
  /** @param {number} chosen */
  const press = (chosen) => buttons.forEach((each, index) => { each.ariaPressed = String(index === chosen); });
  press(0);
  return element('div', 'switch', ...buttons);
}

/** @param {string} id @param {string} title @param {Child} hint @param {Child[]} tools @param {Child[]} body */
export function card(id, title, hint, tools, ...body) {
  const top = element('div', 'top', element('h2', '', title), element('p', '', hint), ...tools);
  return Object.assign(element('section', 'card', top, ...body), { id });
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
