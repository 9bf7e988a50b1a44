// Light or dark: the system's choice, until the reader makes one.

import { change, onStateChange, state } from './state.js';

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

export function isDark() {
  return state.theme ? state.theme === 'dark' : systemIsDark.matches;
}

/** @param {() => void} redraw */
export function onSystemThemeChange(redraw) {
  systemIsDark.addEventListener('change', redraw);
}

export function switchTheme() {
  change({ theme: isDark() ? 'light' : 'dark' });
}

/** A colour of the style sheet, in a form that a canvas takes. @param {string} variable */
export function themeColour(variable) {
  const probe = document.body.appendChild(document.createElement('i'));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function applyTheme() {
  document.documentElement.dataset.theme = state.theme && (isDark() ? 'dark' : 'light');
}

onStateChange(applyTheme);
applyTheme();
