// Light or dark: the system's choice, until the reader makes one.

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const themeChanges = new EventTarget();

export function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === 'dark' : systemIsDark.matches;
}

/** @param {() => void} redraw */
export function onThemeChange(redraw) {
  systemIsDark.addEventListener('change', redraw);
  themeChanges.addEventListener('change', redraw);
}

export function switchTheme() {
  document.documentElement.dataset.theme = isDark() ? 'light' : 'dark';
  themeChanges.dispatchEvent(new Event('change'));
}

/** A colour of the style sheet, in a form that a canvas takes. @param {string} variable */
export function themeColour(variable) {
  const probe = document.body.appendChild(document.createElement('i'));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}
