// What is being looked at. It lives in the URL, so reload, Back and a link all work.

const BLANK = {
  tab: '', from: '', to: '', thread: '', lanes: '', open: '', mark: '', flame: '', inverted: '', root: '', focus: '',
  find: '', live: '', filter: '', sort: '', method: '', band: '', list: '', call: '', theme: '',
};
/** Browsers limit how often the URL may change. */
const WRITE_AFTER_MS = 150;
const GESTURE_MS = 1000;

/** @typedef {keyof typeof BLANK} StateKey */

export const state = { ...BLANK };
const stateChanges = new EventTarget();
let lastGesture = { name: '', at: 0 };
let pendingWrite = 0;

function readUrl() {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  lastGesture.name = '';
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of /** @type {StateKey[]} */ (Object.keys(BLANK))) state[key] = given.get(key) ?? '';
  stateChanges.dispatchEvent(new Event('change'));
}

function stateUrl() {
  return `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
}

function finishWrite() {
  if (pendingWrite) history.replaceState(null, '', stateUrl());
  clearTimeout(pendingWrite);
  pendingWrite = 0;
}

/**
 * Each change is a step for Back, except that those of one gesture, such as typing, are one step together.
 * @param {Partial<Record<StateKey, string | number>>} patch @param {string} gesture
 */
export function change(patch, gesture = '') {
  const next = Object.entries(patch).map(([key, value]) => [key, String(value)]);
  if (next.every(([key, value]) => state[/** @type {StateKey} */ (key)] === value)) return;
  const goesOn = gesture !== '' && gesture === lastGesture.name && performance.now() - lastGesture.at < GESTURE_MS;
  lastGesture = { name: gesture, at: performance.now() };
  if (!goesOn) finishWrite();
  Object.assign(state, Object.fromEntries(next));
  if (goesOn) pendingWrite ||= setTimeout(finishWrite, WRITE_AFTER_MS);
  else history.pushState(null, '', stateUrl());
  stateChanges.dispatchEvent(new Event('change'));
}

/** Completes the last change, and so is no step of its own. @param {Partial<Record<StateKey, string>>} patch */
export function amend(patch) {
  Object.assign(state, patch);
  history.replaceState(null, '', stateUrl());
  stateChanges.dispatchEvent(new Event('change'));
}

/** @param {() => void} listener */
export function onStateChange(listener) {
  stateChanges.addEventListener('change', listener);
}

/** People edit URLs, so anything but a whole number counts as absent. @param {StateKey} key */
export function stateNumber(key) {
  return /^\d{1,16}$/.test(state[key]) ? Number(state[key]) : undefined;
}

/** Tells whether any of the values differs from those of the call before. */
export function watcher() {
  /** @type {unknown[] | undefined} */
  let before;
  return (/** @type {unknown[]} */ ...values) => {
    const isSame = before?.every((value, index) => value === values[index]);
    before = values;
    return !isSame;
  };
}

addEventListener('popstate', readUrl);
readUrl();
