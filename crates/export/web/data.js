// The data that the exporter embeds. Times are nanoseconds since the start of the trace, and a
// name is an index into `names`.

/** @typedef {'ns' | 'bytes' | 'calls' | 'samples' | 'allocations'} Unit */

/**
 * @typedef {object} Method
 * @property {number} name
 * @property {number} image
 * @property {number} place its source file and line
 * @property {number} calls
 * @property {number} total
 * @property {number} own
 * @property {number} median
 * @property {number} p99
 * @property {number} max
 * @property {number} timedCalls the calls that `median`, `p99` and `max` are of
 * @property {boolean} estimated whether its summed times and its callers are estimates
 * @property {[method: number, calls: number, total: number][]} callers
 */

/**
 * @typedef {object} Flame
 * @property {string} title
 * @property {Unit} unit
 * @property {number} total
 * @property {[depth: number, name: number, total: number, own: number][]} frames each before its callees
 */

/** @typedef {[depth: number, name: number, start: number, duration: number]} Slice */

/**
 * @typedef {object} Thread
 * @property {number} id
 * @property {string} name
 * @property {string} label
 * @property {Slice[]} slices by start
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
 * @property {string} value
 * @property {[name: number, calls: number, total: number][]} spent
 * @property {[name: number, total: number][]} states running, and each kind of wait; empty without `waits`
 */

/** @typedef {{name: number, count: number, bytes: number, live: number}} Usage */

/**
 * @typedef {object} Heap
 * @property {number} count
 * @property {number} bytes
 * @property {number} peak
 * @property {boolean} estimated
 * @property {string[]} caveats
 * @property {[time: number, bytes: number][]} points
 * @property {Usage[]} types
 * @property {Usage[]} methods
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {string} selection the selectors in force, in words
 * @property {string[]} problems
 * @property {string[]} notes
 * @property {string[]} folded what was left out to keep the page small
 * @property {boolean} timed
 * @property {number} start
 * @property {number} duration
 * @property {number} events
 * @property {number} dropped
 * @property {number} calls
 * @property {number} methodCount
 * @property {number} threadCount
 * @property {number} samples
 * @property {string} sampler what took them, if that is known
 * @property {boolean} adaptive whether `tracer` and `jit` are kept out of the methods' self times
 * @property {number} tracer
 * @property {number} jit
 * @property {{pid: number, command: string, ending: string}[]} processes
 * @property {Flame[]} flames
 * @property {Thread[]} threads
 * @property {number} shortestSlice calls this short or shorter may be missing from `threads`
 * @property {[start: number, duration: number, generation: number][]} pauses
 * @property {number} pauseCount
 * @property {number} pauseTotal
 * @property {{title: string, calls: SlowCall[]}[]} slow
 * @property {Heap} heap
 * @property {[name: number, count: number][]} exceptions
 * @property {string[]} names
 * @property {[number, number, number, number, number, number, number, number, number, number, boolean, Method['callers']][]} methods
 */

/** @type {Report} */
export const report = JSON.parse(document.getElementById('report')?.textContent ?? '');

export const names = report.names;

/** @type {Method[]} */
export const methods = report.methods.map(([name, image, place, calls, total, own, median, p99, max, timedCalls, estimated, callers]) => (
  { name, image, place, calls, total, own, median, p99, max, timedCalls, estimated, callers }
));
