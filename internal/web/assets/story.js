// An application's explanation: every event about it, and what the router saw at each decision.

import { el } from './dom.js';
import { amounts, count, moment } from './format.js';
import { badge, note, table } from './parts.js';

const whyPlaced = {
  node_local: 'it has the node that was asked for',
  rack_local: 'it has the rack that was asked for',
  weighted: 'a draw by weight',
  uniform: 'an even draw',
  priority: 'it has the highest weight among the candidates',
  load: 'it has the most free memory',
  pack: 'it is the tightest fit',
  hash: 'the hash of the queue\'s name leads there',
  sticky: 'it is the queue\'s usual subcluster',
};

export const story = (s) => [
  el('p', null, s.state ? badge(s.state) : badge('rejected', 'never accepted'), s.subcluster && [' on ', el('strong', null, s.subcluster)],
    s.reason && el('span', { class: 'dim' }, ` (${s.reason})`)),
  s.partial && note('Its submission is older than the history that is kept.'),
  s.omitted_commits && note(`${count(s.omitted_commits)} commits in the middle are left out; "heddle explain --all" shows them.`),
  el('ol', { class: 'story' }, s.events.map(step)),
];

function step(event) {
  const origin = [
    moment(event.time),
    `input ${event.log_seq}`,
    event.sender && `from ${event.sender}`,
    event.cause && `after ${event.cause.type}${event.cause.about ? ` of ${event.cause.about}` : ''}`,
    event.config_version !== undefined && `config version ${event.config_version}`,
  ];
  return el('li', null,
    badge(event.type), ' ', el('span', { class: 'dim' }, origin.filter(Boolean).join(' · ')),
    el('p', null, sentence(event.type, event.data)),
    event.choice && choice(event.choice),
    event.kind !== 'note' && el('details', null, el('summary', null, 'Data'), el('pre', null, JSON.stringify(event.data, null, 2))));
}

function sentence(type, data) {
  if (type === 'app.submitted') return `${data.count ?? 1} × ${amounts(data.resource) || 'nothing'} in queue ${data.queue}`;
  if (type === 'app.placed') {
    const fallback = data.fallback ? ` Its locality was given up: ${data.fallback}.` : '';
    return `Attempt ${data.attempt} goes to ${data.subcluster}: ${whyPlaced[data.reason] ?? data.reason}.${fallback}`;
  }
  const totals = (data.asks ?? []).filter((ask) => ask.name === '*');
  const size = (ask) => (ask.resource ? ` × ${amounts(ask.resource)}` : '');
  return [
    data.subcluster,
    totals.slice(0, 5).map((ask) => `ask ${ask.id} for ${count(ask.count)}${size(ask)}`).join('; '),
    totals.length > 5 && `${count(totals.length - 5)} more asks`,
    data.containers && `containers: ${count(data.containers.length)}`,
    data.reason,
    data.message,
  ].filter(Boolean).join(' · ');
}

function choice({ entry, route, draw, subclusters }) {
  const drawn = !draw ? '' : ` The draw was ${draw.fraction.toFixed(4)}${
    draw.tickets > 0 ? `: ticket ${count(draw.ticket)} of 0 to ${count(draw.tickets - 1)}, dealt to the candidates by weight in name order` : ''}.`;
  const chosenFirst = [...subclusters].sort((a, b) => Boolean(b.chosen) - Boolean(a.chosen));
  return [
    note(`Route ${route}, from the config's entry ${entry}.${drawn}`),
    subclusters.length > 0 && el('div', { class: 'scroll' }, table([
      ['Subcluster', (s) => s.subcluster],
      ['State', (s) => [badge(s.state), s.change && note(change(s.change))], 'prose'],
      ['Standing', (s) => (s.chosen ? badge('chosen') : el('span', { class: s.excluded && 'toned warn' }, s.excluded ?? '–'))],
      ['Weight', (s) => count(s.weight), 'number'],
      ['Free then', (s) => [amounts(s.free) || 'nothing', note(`of ${amounts(s.capacity) || 'nothing'}`)]],
    ], chosenFirst, (s) => ({ class: s.chosen && 'chosen' }))),
  ];
}

const change = (c) => `since ${moment(c.time)}${c.operator ? ` by ${c.operator}` : ''}: ${c.message ?? c.reason}`;
