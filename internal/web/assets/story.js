// An application's explanation: every event about it, and what the router saw at each decision.

import { el } from './dom.js';
import { amounts, count, duration, moment, phrase, plural } from './format.js';
import { badge, link, note, setLink, stateBadge, table } from './parts.js';

const whyPlaced = {
  node_local: 'it has the node that was asked for',
  rack_local: 'it has the rack that was asked for',
  weighted: 'a draw by weight',
  uniform: 'an even draw',
  priority: 'it has the highest weight among the candidates',
  load: 'it has the most free memory',
  pack: 'it is the tightest fit',
  hash: 'the hash of the queue\'s name leads there',
  preempting: 'work there was preempted to make room for it',
  recalled: 'it had started there after the backup that was restored',
  sticky: 'it is the queue\'s usual subcluster',
};

// story shows the record's events under what holds now. That is the application's entry in the list of
// applications, which is missing once the router has forgotten it.
export function story(s, now) {
  const isLive = now?.state === 'held' || now?.state === 'placed';
  const app = isLive ? { ...now, preemptions: s.preemptions } : { ...s, ...now };
  return [
    el('p', { id: 'now' }, app.state ? stateBadge(app) : badge('rejected', 'never accepted'),
      app.subcluster && [' on ', el('strong', null, app.subcluster)],
      app.reason && app.state !== 'placed' && !['finished', app.outcome].includes(app.reason) && el('span', { class: 'dim' }, ` (${app.reason})`)),
    el('dl', { class: 'facts' }, facts(app, s.events).filter(([, value]) => value).map(([name, value]) => [el('dt', null, name), el('dd', null, value)])),
    el('div', null,
      s.partial && note('Its submission is older than the history that is kept.'),
      s.omitted_commits && note(`${count(s.omitted_commits)} commits in the middle are left out; "heddle explain --all" shows them.`)),
    el('ol', { class: 'story' }, s.events.map(step)),
  ];
}

function facts(app, events) {
  const waits = app.state === 'held' || app.held_asks > 0;
  const home = app.subcluster ?? events.findLast((event) => event.type === 'app.placed')?.data.subcluster;
  return [
    [waits ? 'Waits because' : 'Message', app.message],
    ['Exit code', app.exit_code !== undefined && String(app.exit_code)],
    ['Paused', app.paused && 'until it is resumed'],
    ['Held asks', app.held_asks && count(app.held_asks)],
    ['Has waited', waits && app.wait_s && duration(app.wait_s)],
    ['Place in line', app.place && `${count(app.place)} among ${app.tenant}'s work in this queue`],
    ['Expected start', app.expected_start && moment(app.expected_start)],
    ['Queue', app.queue && link(app.queue, 'apps', { queue: app.queue })],
    ['Set', app.set && setLink(app)],
    ['Attempt', app.attempt > 1 && count(app.attempt)],
    ['Preempted', app.preemptions && plural(app.preemptions, 'time')],
    ['Running', app.state === 'placed' && app.wanted && `${count(app.running)} of ${plural(app.wanted, 'container')}`],
    ['Time limit', app.max_runtime],
    ['Output', home && [`stays on ${home}, whose bridge serves it to `, el('code', null, `heddle logs ${shellWord(`${app.tenant}/${app.app}`)}`)]],
  ];
}

// shellWord keeps a name one word of text in a command that someone will paste.
const shellWord = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function step(event) {
  const origin = [
    moment(event.time),
    `input ${event.log_seq}`,
    event.sender && `from ${event.by_operator ? 'operator ' : ''}${event.sender}`,
    event.cause && `after ${event.cause.type}${event.cause.about ? ` of ${event.cause.about}` : ''}`,
    event.config_version !== undefined && `config version ${event.config_version}`,
  ];
  return el('li', null,
    badge(event.data?.outcome ?? event.type, event.type), ' ', el('span', { class: 'dim' }, origin.filter(Boolean).join(' · ')),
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
  if (type === 'app.preempted') {
    const what = data.containers ? `${plural(data.containers.length, 'container')} of attempt` : 'Attempt';
    return phrase(`${what} ${data.attempt} on ${data.subcluster} must make room for queue ${data.by_queue}`, data.reason, data.message);
  }
  const totals = (data.asks ?? []).filter((ask) => ask.name === '*');
  const size = (ask) => (ask.resource ? ` × ${amounts(ask.resource)}` : '');
  return phrase(
    data.outcome?.replace('_', ' '),
    data.subcluster,
    totals.slice(0, 5).map((ask) => `ask ${ask.id} for ${count(ask.count)}${size(ask)}`).join('; '),
    totals.length > 5 && `${count(totals.length - 5)} more asks`,
    data.containers && `containers: ${count(data.containers.length)}`,
    data.exit_code !== undefined && `exit code ${data.exit_code}`,
    /^app\.(updated|changed)$/.test(type) && data.priority !== undefined && `priority ${data.priority}`,
    data.paused !== undefined && (data.paused ? 'paused' : 'resumed'),
    data.reason !== data.outcome && data.reason,
    data.message,
    data.operator && `by ${data.operator}`);
}

function choice({ entry, route, draw, subclusters, passed_over: passedOver = {} }) {
  // Past 32 subclusters a decision counts those that it passed over, by reason, and does not name them.
  const counts = Object.entries(passedOver).map(([reason, n]) => `${count(n)} ${reason}`);
  const standing = (s) => {
    if (s.chosen) return badge('chosen');
    if (s.excluded) return el('span', { class: 'toned warn' }, s.excluded);
    if (s.candidate) return 'candidate';
    return s.state && s.state !== 'active' ? el('span', { class: 'toned warn' }, 'passed over') : el('span', { class: 'dim' }, counts.length > 0 ? 'not recorded' : '–');
  };
  const drawn = !draw ? '' : ` The draw was ${draw.fraction.toFixed(4)}${
    draw.tickets > 1 ? `: ticket ${count(draw.ticket)} of 0 to ${count(draw.tickets - 1)}, dealt to the candidates by weight in name order` : ''}.`;
  const chosenFirst = [...subclusters].sort((a, b) => Boolean(b.chosen) - Boolean(a.chosen));
  return [
    note(`Route ${route}, from the config's entry ${entry}.${drawn}`),
    counts.length > 0 && el('p', { class: 'toned warn' }, `Passed over: ${counts.join(', ')}. With so many, the decision gives their numbers but not their names.`),
    subclusters.length > 0 && el('div', { class: 'scroll' }, table([
      ['Subcluster', (s) => s.subcluster, 'title'],
      ['State', (s) => [badge(s.state), s.change && note(change(s.change))], 'prose bare'],
      ['Standing', standing],
      ['Weight', (s) => count(s.weight), 'number'],
      ['Free then', (s) => [amounts(s.free) || 'nothing', note(`of ${amounts(s.capacity) || 'nothing'}`)], 'prose'],
    ], chosenFirst, (s) => ({ class: s.chosen && 'chosen' }))),
  ];
}

const change = (c) => `since ${moment(c.time)}${c.operator ? ` by ${c.operator}` : ''}: ${c.message ?? c.reason}`;
