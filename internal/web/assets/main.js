// Polls the worker once a second while the page can be seen, and wires up the controls.

import { get } from './api.js';
import { showCharts } from './charts.js';
import { byId } from './dom.js';
import { showDecisions, showFailure, showFigures, showQueues, showStanding, showWorkers } from './overview.js';
import { showPanel } from './panel.js';
import { address } from './parts.js';
import { showSubclusters } from './subclusters.js';

const pollMillis = 1000;

let overview;
let paused = false;

async function poll() {
  try {
    if (!document.hidden) {
      overview = await get('overview');
      for (const view of [showStanding, showFigures, showCharts, showSubclusters, showQueues, showWorkers]) view(overview);
      if (!paused) showDecisions(overview);
    }
  } catch (error) {
    showFailure(error, overview);
  }
  setTimeout(poll, pollMillis);
}

const follow = () => showPanel(overview?.recent ?? []);

byId('search').addEventListener('submit', (event) => {
  event.preventDefault();
  location.hash = address('explain', { app: byId('search-text').value.trim() });
});
byId('subcluster-filter').addEventListener('input', () => showSubclusters(overview));
byId('pause').addEventListener('click', ({ target }) => {
  paused = !paused;
  target.setAttribute('aria-pressed', paused);
});
byId('panel-refresh').addEventListener('click', follow);
byId('panel-close').addEventListener('click', () => byId('panel').close());
byId('panel').addEventListener('close', () => {
  if (location.hash && !byId('panel').open) history.pushState(null, '', location.href.split('#')[0]);
});
addEventListener('hashchange', follow);

poll();
follow();
