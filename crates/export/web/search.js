// How much of a flame graph lies in the frames that match a search, counting those that are not drawn.

import { percent, quantity } from './format.js';
import { outermostFrames } from './frames.js';

/**
 * The least and the most that it can be. Where frames are left out, nothing tells how far two functions overlap.
 * @param {import('./data.js').Flame} flame @param {string[]} names @param {import('./frames.js').Frame} down
 * @param {(name: string) => boolean} matches
 */
export function matchedBounds(flame, names, down, matches) {
  const drawn = outermostFrames(down, matches).reduce((sum, frame) => sum + frame.total, 0);
  if (!flame.down.leftOut) return [drawn, drawn];
  let [largest, totals, owns] = [0, 0, 0];
  for (const [name, total, own] of flame.sums) {
    if (matches(names[name])) [largest, totals, owns] = [Math.max(largest, total), totals + total, owns + own];
  }
  return [Math.max(drawn, largest, owns), flame.hasAllSums ? Math.min(totals, flame.total) : flame.total];
}

/** @param {import('./data.js').Flame} flame @param {number} least @param {number} most */
export function describeAmount(flame, least, most = least) {
  const [low, high] = [least, most].map((amount) => quantity(amount, flame.unit));
  if (low === high) return `${low}, ${percent(least, flame.total)} of all`;
  return most === flame.total ? `at least ${low}` : `between ${low} and ${high}`;
}
