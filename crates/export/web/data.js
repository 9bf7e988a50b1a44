// The shapes of what `source.js` gives. Times are nanoseconds since the start of the trace, and a name that is a
// number is an index into the `names` that came with it.

/** @typedef {'ns' | 'bytes' | 'calls' | 'samples' | 'allocations'} Unit */

/**
 * @typedef {object} Method
 * @property {number} id the same in every window
 * @property {string} name
 * @property {string} image
 * @property {string} file
 * @property {number} line
 * @property {number} calls
 * @property {number} timedCalls the calls that `median`, `p99`, `max` and `spread` are of
 * @property {number} total
 * @property {number} own
 * @property {number} median
 * @property {number} p99
 * @property {number} max
 * @property {boolean} estimated whether its summed times and its callers are estimates
 * @property {boolean} edgesLeftOut
 * @property {[place: number, calls: number, total: number][]} callers
 * @property {[from: number, calls: number][]} spread
 */

/**
 * @typedef {object} Graph
 * @property {[depth: number, name: number, total: number, own: number][]} frames each before its callees
 * @property {string | null} leftOut
 */

/**
 * @typedef {object} Flame
 * @property {string} id
 * @property {string} title
 * @property {Unit} unit
 * @property {number} total
 * @property {Graph} down
 * @property {Graph} inverted
 * @property {[name: number, total: number, own: number][]} sums of each function, over all frames
 * @property {boolean} hasAllSums
 * @property {string | null} warning
 */

/**
 * @typedef {object} SlowCall
 * @property {number} name
 * @property {number} thread
 * @property {string} threadName
 * @property {number} start
 * @property {number} duration
 * @property {number} own
 * @property {number} gc
 * @property {boolean} ended
 * @property {boolean} clipped
 * @property {string} value
 * @property {[name: number, calls: number, total: number][]} spent
 * @property {number} moreSpent
 * @property {[name: number, total: number][]} states running, and each kind of wait; empty without `waits`
 */

/** @typedef {[time: number, bytes: number][]} Points */

/** @typedef {{cells: string[], details: string[]}} BlockRow */

/**
 * A piece of the text report.
 * @typedef {{kind: 'heading', title: string, summary: string} | {kind: 'sentence', text: string, is_hint: boolean}
 *   | {kind: 'fixed', text: string} | {kind: 'table', columns: [title: string, isRight: boolean][], rows: BlockRow[]}} Block
 */

/**
 * @typedef {object} Summary
 * @property {string} title
 * @property {string | null} command
 * @property {string} selection the selectors in force, in words
 * @property {string[]} problems
 * @property {string[]} killed
 * @property {string[]} notes
 * @property {boolean} timed
 * @property {number} start
 * @property {number} duration
 * @property {number} events
 * @property {number} dropped
 * @property {number} calls
 * @property {boolean} hasCounted
 * @property {number} methodCount
 * @property {number} threadCount
 * @property {number} samples
 * @property {string} sampler what took them, if that is known
 * @property {boolean} adaptive whether `tracer` and `jit` are kept out of the methods' self times
 * @property {number} tracer
 * @property {number} jit
 * @property {number} pauseCount
 * @property {number} pauseTotal
 * @property {number} thrown
 * @property {{title: string, calls: SlowCall[]}[]} slow
 * @property {{count: number, bytes: number, peak: number, peakAt: number, estimated: boolean, points: Points, resident: Points}} heap
 * @property {string | null} methodsLeftOut
 * @property {[file: number, line: number, samples: number, bytes: number][]} lines
 * @property {Flame[]} flames
 * @property {[name: string, blocks: Block[]][]} sections
 * @property {string[]} names
 */

/** @typedef {Summary & {methods: [number[], number[], boolean[], Method['callers'], Method['spread']][]}} PackedPage */
/** @typedef {Summary & {methods: Method[]}} Page */

/** @param {PackedPage} page @returns {Page} */
export function unpackPage(page) {
  const methods = page.methods.map(([about, figures, [estimated, edgesLeftOut], callers, spread]) => {
    const [id, , , , line] = about;
    const [name, image, file] = about.slice(1, 4).map((index) => page.names[index]);
    const [calls, timedCalls, total, own, median, p99, max] = figures;
    return { id, name, image, file, line, calls, timedCalls, total, own, median, p99, max, estimated, edgesLeftOut, callers, spread };
  });
  return { ...page, methods };
}

/** In the order of `Kind` in `timeline/slice.rs`. */
const KINDS = /** @type {const} */ ([
  'returned', 'thrown', 'suspended', 'unseen', 'open', 'resumed', 'wait', 'future', 'cancelled', 'pause', 'mark', 'sample',
  'throw', 'dropped', 'point',
]);

/**
 * @typedef {object} Slice
 * @property {string} lane
 * @property {number} row
 * @property {string} name
 * @property {number} start
 * @property {number} duration
 * @property {typeof KINDS[number]} kind
 * @property {string | number | null} value a number for a point
 */

/**
 * @typedef {object} Heading
 * @property {string} id such as `calls.3`
 * @property {number} thread or 0
 * @property {string} name
 * @property {string} label
 * @property {number} rows
 * @property {boolean} isTooDeep
 */

/** @typedef {{id: string, slices: Slice[], hidden: number | null}} Filled none that is left out is longer than `hidden` */
/** @typedef {{lanes: {id: string, slices: [number, number, number, number, number, Slice['value']][], hidden: number | null}[], names: string[]}} PackedLanes */

/** @param {PackedLanes} packed @returns {Filled[]} */
export function unpackLanes({ lanes, names }) {
  return lanes.map(({ id, slices, hidden }) => ({
    id,
    hidden,
    slices: slices.map(([row, name, start, length, kind, value]) => (
      { lane: id, row, name: names[name], start, duration: length, kind: KINDS[kind], value }
    )),
  }));
}

/** @typedef {{phase: 'indexing' | 'recording' | 'ready', failure: string | null, read: number, length: number, duration: number}} Status */
