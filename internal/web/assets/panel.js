// The side panel. The address's fragment says what it shows: #explain?tenant=&app= or #apps?queue=.

import { get } from './api.js';
import { byId, el, show } from './dom.js';
import { amounts, duration } from './format.js';
import { address, appLink, badge, empty, note, table } from './parts.js';
import { story } from './story.js';

let latest = 0; // numbers the look-ups, so that a slow answer cannot replace a newer one

// showPanel follows the fragment. recent holds the decisions on the page, among which a search may find a
// part of a name.
export async function showPanel(recent) {
  const [view, search] = location.hash.slice(1).split('?');
  const query = Object.fromEntries(new URLSearchParams(search));
  const turn = ++latest;
  const panel = byId('panel');
  if (view !== 'explain' && view !== 'apps') {
    panel.close();
    return;
  }
  const present = (title, content) => {
    if (turn !== latest) return;
    show(byId('panel-title'), title);
    show(byId('panel-body'), el('div', { 'data-key': turn }, content));
  };
  const title = view === 'apps'
    ? `Applications ${query.queue ? `in ${query.queue}` : `on ${query.subcluster ?? 'any subcluster'}`}`
    : [query.tenant, query.app].filter(Boolean).join('/');
  present(title, empty('Looking…'));
  if (!panel.open) panel.showModal();
  try {
    if (view === 'apps') {
      present(title, appList(query, await get('apps', query)));
    } else {
      const found = await explain(query);
      present(`${found.tenant}/${found.app}`, story(found));
    }
  } catch (error) {
    present(title, [el('p', { class: 'alert warn' }, error.message), view === 'explain' && similar(title, recent)]);
  }
}

// explain takes what was typed as tenant/app first, and then as a name that has a slash of its own.
async function explain({ tenant, app = '' }) {
  const [, first, rest] = app.match(/^([\w-]+)\/(.+)$/s) ?? [];
  if (tenant || !first) return get('explain', { tenant: tenant ?? '', app });
  try {
    return await get('explain', { tenant: first, app: rest });
  } catch (error) {
    if (error.status !== 404) throw error;
    return get('explain', { app });
  }
}

function similar(text, recent) {
  const byName = new Map(recent.filter((d) => d.app).map((d) => [`${d.tenant}/${d.app}`, d]));
  const matches = [...byName].filter(([name]) => name.toLowerCase().includes(text.toLowerCase()));
  return matches.length > 0 && [
    el('p', null, 'Recently decided, with a similar name:'),
    el('ul', null, matches.map(([, d]) => el('li', null, appLink(d)))),
  ];
}

function appList(query, { apps, next }) {
  const { after, state, ...scope } = query;
  const choices = [['all', scope], ['held', { ...scope, state: 'held' }], ['placed', { ...scope, state: 'placed' }]];
  return [
    query.queue && el('p', null, choices.map(([name, to]) =>
      [name === (state ?? 'all') ? el('strong', null, name) : el('a', { href: address('apps', to) }, name), '\u2003'])),
    apps.length === 0 ? empty(next || after ? 'None on this page.' : 'None.') : table([
      ['Application, oldest first', appLink],
      ['State', (a) => [badge(a.state), note(a.reason)]],
      query.queue ? ['Home', (a) => a.subcluster] : ['Queue', (a) => a.queue, 'prose'],
      ['Container', (a) => note(amounts(a.resource))],
      ['Running', (a) => `${a.running} of ${a.wanted}`, 'number'],
      ['Waited', (a) => (a.wait_s ? duration(a.wait_s) : '–'), 'number'],
    ], apps),
    next && el('p', null, el('a', { href: address('apps', { ...query, after: next }) }, 'Next page')),
  ];
}
