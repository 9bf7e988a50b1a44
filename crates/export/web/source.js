// Where the data comes from: the file itself, or the server of `ringtrace view`, whose side is `view/answers.rs`.

import { unpackLanes, unpackPage } from './data.js';

/** @type {{page: import('./data.js').PackedPage, headings: import('./data.js').Heading[], lanes: import('./data.js').PackedLanes, lanesLeftOut: string | null} | null} */
const embedded = JSON.parse(document.getElementById('report')?.textContent ?? 'null');
const embeddedLanes = embedded ? unpackLanes(embedded.lanes) : [];

export const isServed = !embedded;
export const lanesLeftOut = embedded?.lanesLeftOut;
/** An export of a window begins where that does. */
export const firstMoment = embedded?.page.start ?? 0;
export const CALLS_AT_ONCE = 50;

/** @typedef {Record<string, string | number | undefined>} Query */

let jobs = 0;

/** The page counts as busy until `job` is done. @template Result @param {Promise<Result>} job */
export async function whileBusy(job) {
  jobs++;
  document.body.ariaBusy = 'true';
  try {
    return await job;
  } finally {
    // After whoever awaited it has drawn, or begun the next job.
    setTimeout(() => { document.body.ariaBusy = String(--jobs > 0); });
  }
}

/** @param {string} question @param {Query} query @param {AbortSignal} [signal] */
async function ask(question, query = {}, signal = undefined) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined).map(([key, value]) => [key, String(value)]);
  const response = await fetch(`${question}?${new URLSearchParams(given)}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error('`ringtrace view` does not answer. Start it again, and use its new URL.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @returns {Promise<import('./data.js').Status>} */
export async function askStatus() {
  return embedded ? { phase: 'ready', failure: null, read: 0, length: 0, duration: embedded.page.duration } : ask('status');
}

/** @returns {Promise<import('./data.js').Heading[]>} */
export async function askHeadings() {
  return embedded?.headings ?? ask('headings');
}

/** @param {Query} query @param {AbortSignal} signal */
export async function askPage(query, signal) {
  return unpackPage(embedded?.page ?? await ask('page', query, signal));
}

/** @param {number} from @param {number} to @param {number} columns @param {[id: string, rows: number][]} lanes */
export async function askLanes(from, to, columns, lanes) {
  if (embedded) return embeddedLanes;
  return unpackLanes(await ask('lanes', { from, to, columns, lanes: lanes.map((lane) => lane.join(':')).join() }));
}

/**
 * The earliest calls of a method that began in a window and took between `least` and `most`.
 * @param {import('./data.js').Method} method
 * @param {{least: number, most: number, from?: number, to?: number, thread?: number}} query @param {AbortSignal} signal
 */
export async function askCalls(method, query, signal) {
  const lanes = embedded ? embeddedLanes : unpackLanes(await ask('calls', { method: method.id, ...query }, signal));
  const isWanted = (/** @type {import('./data.js').Slice} */ call) => !embedded || call.lane.startsWith('calls.')
    && call.name === method.name && call.start >= (query.from ?? 0) && call.duration >= query.least && call.duration <= query.most;
  return lanes.flatMap((lane) => lane.slices).filter(isWanted).sort((a, b) => a.start - b.start).slice(0, CALLS_AT_ONCE);
}

/** @param {import('./data.js').Method} method @param {AbortSignal} signal @returns {Promise<{first: number, lines: string[]} | {missing: string}>} */
export async function askListing(method, signal) {
  return embedded ? { missing: 'This file holds no source. `ringtrace view` shows it.' } : ask('listing', { method: method.id }, signal);
}

/** @param {unknown} error */
export function showFailure(error) {
  const line = /** @type {HTMLElement} */ (document.getElementById('failure'));
  line.hidden = !error;
  line.textContent = error instanceof Error ? error.message : String(error);
}

/** A question of which only the newest answer matters. */
export class Latest {
  controller = new AbortController();

  /** @template Answer @param {(signal: AbortSignal) => Promise<Answer>} question @param {(answer: Answer) => void} show */
  async ask(question, show) {
    this.cancel();
    const { signal } = this.controller;
    try {
      const answer = await whileBusy(question(signal));
      if (!signal.aborted) show(answer);
    } catch (error) {
      if (!signal.aborted) showFailure(error);
    }
  }

  cancel() {
    this.controller.abort();
    this.controller = new AbortController();
  }
}
