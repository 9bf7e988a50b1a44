// Numbers, names and colours as the page shows them.

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString('en-US');
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  const digits = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, 1000, ['ns', 'µs', 'ms', 's']);
}

/** @param {number} value */
export function bytes(value) {
  return scaled(value, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = whole > 0 ? 100 * part / whole : 0;
  return `${share.toFixed(share < 1 ? 2 : 1)}%`;
}

/** @param {number} value @param {import('./data.js').Unit} unit */
export function quantity(value, unit) {
  if (unit === 'ns') return duration(value);
  return unit === 'bytes' ? bytes(value) : counted(value, unit.slice(0, -1));
}

/**
 * A moment, with the digits that tell it from one `step` later.
 * @param {number} ns @param {number} step
 */
export function moment(ns, step) {
  if (ns === 0) return '0';
  const [size, unit] = ns >= 1e9 ? [1e9, 's'] : ns >= 1e6 ? [1e6, 'ms'] : ns >= 1e3 ? [1e3, 'µs'] : [1, 'ns'];
  const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9));
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

/**
 * At most about `wanted` round values between `from` and `to`.
 * @param {number} from @param {number} to @param {number} wanted
 */
export function ticks(from, to, wanted) {
  const rough = Math.max(1, (to - from) / Math.max(1, wanted));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step);
  const length = Math.max(0, Math.floor(to / step) - first + 1);
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step) };
}

/**
 * A name in three parts: its outer namespaces, its type and function, and its parameters.
 * @param {string} name
 */
export function nameParts(name) {
  const bare = name.replace(/(?<=.) ?\([^()]*\)( const)?$/, '');
  const outer = /^(?:\(wrapper [\w-]+\) )?(?:(?:\w+\.)+(?=[^:]+:[^:])|(?:\w+::)+(?=\w+::))?/.exec(bare)?.[0] ?? '';
  return [outer, bare.slice(outer.length), name.slice(bare.length)];
}

/** For where room is short. @param {string} name */
export function shortName(name) {
  return nameParts(name)[1];
}

/** The longest form of a name that fits, or else the shortest. @param {string} name @param {number} characters */
export function fittingName(name, characters) {
  if (name.length <= characters) return name;
  const short = shortName(name);
  return short.length <= characters ? short : /(?<=:)[\w.]+$/.exec(short)?.[0] ?? short;
}

/** @param {string} text @param {number} seed */
export function hashOf(text, seed = 0) {
  let hash = seed;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index) ^ hash >>> 15, 0x2c9277b5);
  return hash >>> 0;
}

/**
 * A name's light and dark colour: warm for time, cool for memory.
 * @param {string} name @param {boolean} isMemory
 */
export function colours(name, isMemory) {
  const hash = hashOf(name);
  const position = (Math.imul(hash ^ hash >>> 15, 0x6b43a9b5) >>> 20) / 4096;
  const hue = isMemory ? 165 + 95 * position : 22 + 66 * position;
  const lift = isMemory ? 0.04 * (1 - position) : 0.08 * position;
  const chroma = isMemory ? 0.085 : 0.115;
  return [`oklch(${0.8 + lift} ${chroma} ${hue})`, `oklch(${0.71 + lift} ${chroma + 0.005} ${hue})`];
}
