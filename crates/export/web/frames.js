// The frames of a flame graph as a tree.

import { hashOf } from './format.js';

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} key stands for its path in a URL, in any window
 * @property {number} depth
 * @property {number} left
 * @property {number} total
 * @property {number} own
 * @property {Frame[]} children
 * @property {Frame} [parent]
 */

/** @param {Frame | undefined} parent @param {string} name @returns {Frame} */
function addFrame(parent, name) {
  const key = parent ? hashOf(name, hashOf(parent.key)).toString(36) : '';
  const frame = { name, key, depth: (parent?.depth ?? -1) + 1, left: 0, total: 0, own: 0, children: [], parent };
  parent?.children.push(frame);
  return frame;
}

/** `top` and all below it, each before its children. @param {Frame} top @param {(frame: Frame) => boolean} descends */
export function framesUnder(top, descends = () => true) {
  const all = [];
  const pending = [top];
  for (let frame = pending.pop(); frame; frame = pending.pop()) {
    all.push(frame);
    if (descends(frame)) for (const child of frame.children.toReversed()) pending.push(child);
  }
  return all;
}

/** @param {Frame} top */
function placed(top) {
  for (const frame of framesUnder(top)) {
    frame.children.reduce((left, child) => (child.left = left) + child.total, frame.left);
  }
  return top;
}

/** Gives the frame that stands for everything. @param {import('./data.js').Graph} graph @param {number} whole @param {string[]} names */
export function frameTree(graph, whole, names) {
  const path = [Object.assign(addFrame(undefined, 'All'), { total: whole })];
  for (const [depth, name, total, own] of graph.frames) {
    path[depth + 1] = Object.assign(addFrame(path[depth], names[name]), { total, own });
  }
  return placed(path[0]);
}

/** The outermost frames below `top` that match, so that a recursion counts once. @param {Frame} top @param {(name: string) => boolean} matches */
export function outermostFrames(top, matches) {
  const isMatch = (/** @type {Frame} */ frame) => Boolean(frame.parent) && matches(frame.name);
  return framesUnder(top, (frame) => !isMatch(frame)).filter(isMatch);
}

/** A tree of one function, joined from wherever it appears. @param {Frame} top @param {string} name */
export function functionTree(top, name) {
  const joined = addFrame(undefined, 'All');
  /** @type {Map<string, Frame>} */
  const byPath = new Map();
  const pending = outermostFrames(top, (each) => each === name).map((frame) => [joined, frame]);
  for (const [parent, frame] of pending) {
    const path = `${parent.key} ${frame.name}`;
    const into = byPath.get(path) ?? addFrame(parent, frame.name);
    byPath.set(path, into);
    into.total += frame.total;
    into.own += frame.own;
    for (const child of frame.children) pending.push([into, child]);
  }
  joined.total = joined.children[0]?.total ?? 0;
  return placed(joined);
}
