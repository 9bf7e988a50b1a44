// Puts together the sections that the trace has data for.

import { methods, report } from './data.js';
import { element } from './dom.js';
import { flameSection } from './flame.js';
import { memorySection } from './memory.js';
import { methodsSection } from './methods.js';
import { detailsSection, overviewSection } from './overview.js';
import { slowestSection } from './slowest.js';
import { switchTheme } from './theme.js';
import { Timeline } from './timeline.js';

const timeline = report.threads.length || report.pauses.length ? new Timeline() : undefined;
const sections = [
  overviewSection(),
  report.flames.length > 0 && flameSection(),
  timeline?.root,
  methods.length > 0 && methodsSection(),
  report.slow.length > 0 && slowestSection(timeline?.reveal.bind(timeline)),
  report.heap.count > 0 && memorySection(),
  detailsSection(),
];

for (const section of sections) {
  if (!section) continue;
  const title = section.querySelector('h2')?.textContent ?? 'Overview';
  document.querySelector('main')?.append(section);
  document.getElementById('sections')?.append(Object.assign(element('a', '', title), { href: `#${section.id}` }));
}
document.getElementById('theme')?.addEventListener('click', switchTheme);
document.title = `${report.title} · ringtrace`;
