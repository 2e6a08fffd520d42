// The headline figures, warnings, queues, decisions and workers.

import { byId, el, show } from './dom.js';
import { amount, amounts, clock, count, duration, moment, phrase, secondsBetween, short, when } from './format.js';
import { address, appLink, badge, empty, link, meter, note, setLink, stateBadge, table, warning } from './parts.js';
import { quotaMeters } from './shares.js';

export function showStanding({ namespace, status, time }) {
  const [self] = status.workers;
  document.title = namespace === 'heddle' ? 'Heddle' : `${namespace} · Heddle`;
  show(byId('standing'), namespace !== 'heddle' && `${namespace} · `, badge(self.role), ` config version ${status.config_version} · live at ${clock(time)}`);
  const badHeartbeats = (status.bad_heartbeats.recent ?? []).filter((bad) => secondsBetween(bad.time, time) < 60).slice(0, 3);
  // All workers warn of the same storage, but only the leader also looks for missing consumers.
  const warned = status.workers.find((w) => w.warning && w.role === 'leader') ?? status.workers.find((w) => w.warning);
  show(byId('alerts'),
    !status.workers.some((w) => w.role === 'leader') && warning('bad', 'No worker leads, so nothing is being decided.'),
    status.workers.filter((w) => w.problem).map((w) => warning('bad', `Worker ${w.worker}: ${w.problem}`)),
    warned && warning('warn', warned.warning),
    status.subclusters.filter((s) => s.state === 'stalled').slice(0, 3).map((s) =>
      warning('warn', `${s.subcluster} is stalled: its nodes are heard, but it reports nothing of the work sent to it. Check its bridge.`)),
    status.restoring ? warning('warn', 'Restored from a backup: all work waits until every subcluster has said what it ran since, or is silent.')
      : status.stale_view && warning('warn', 'New work waits for a fresh view of the subclusters.'),
    badHeartbeats.map((bad) => warning('warn', `Bad heartbeats on ${bad.subject}: ${bad.message}`)));
  document.querySelector('main').classList.remove('stale');
}

export function showFailure(error, last) {
  show(byId('standing'), badge('inactive', 'not live'));
  show(byId('alerts'), warning('bad', `No update${last ? ` since ${clock(last.time)}` : ''}: ${error.message}. The page keeps trying.`));
  document.querySelector('main').classList.add('stale');
}

export function showFigures({ status, activity, slot_s: step }) {
  const figure = (name, value, tone) => el('div', { class: `figure ${tone || ''}` }, name, el('strong', null, value));
  const total = status.subclusters.length;
  const active = status.subclusters.filter((s) => s.state === 'active').length;
  const latest = activity.slice(-5);
  const rate = latest.reduce((sum, slot) => sum + (slot.placed ?? 0), 0) / (latest.length * step) || 0;
  const list = (n, state) => el('a', { href: address('apps', { state }) }, count(n));
  show(byId('figures'),
    figure('Active subclusters', `${active} of ${total}`, active === 0 ? 'bad' : active < total && 'warn'),
    figure('Placed applications', list(status.placed, 'placed')),
    figure('Held work', list(status.waiting ?? 0, 'held'), status.waiting > 0 && 'warn'),
    figure('Longest wait now', duration(status.oldest_wait_s ?? 0)),
    figure('Placements a second', short(rate)));
}

export function showQueues({ status: { queues, queue_count: total } }) {
  show(byId('queue-count'), total > queues.length && `the busiest ${count(queues.length)} of ${count(total)}`);
  show(byId('queues'), queues.length === 0 ? empty('No queue has work.') : table([
    ['Queue', (q) => [link(q.queue, 'apps', { queue: q.queue }), note(q.entry === q.queue ? q.route : `${q.route}, from ${q.entry}`)], 'title'],
    ['Placed', (q) => el('span', { title: amounts(q.used) }, count(q.placed)), 'number'],
    ['Waiting', (q) => el('span', { class: q.waiting > 0 && 'toned warn', title: amounts(q.wanted) }, count(q.waiting)), 'number'],
    ['Oldest', (q) => (q.waiting > 0 ? duration(q.oldest_wait_s) : '–'), 'number'],
    ['Use and quota', (q) => (q.quota ? quotaMeters(q) : note(amounts(q.used))), 'gauge'],
  ], queues, (q) => ({ 'data-key': q.queue })));
}

const kind = (d) => (d.type === 'app.closed' ? stateBadge({ ...d, state: 'closed' }) : badge(d.type, d.type.replace('app.', '').replace('.', ' ')));

const subject = (d) => (d.app ? appLink(d) : d.set ? setLink(d) : d.subcluster);

export function showDecisions({ recent, status, time }) {
  const none = status.placed + status.held > 0 ? 'No recent decisions.' : 'No decisions yet. "heddle run -- echo hello" runs a job.';
  show(byId('decisions'), recent.length === 0 ? empty(none) : table([
    ['Time', (d) => el('span', { class: 'dim', title: `${moment(d.time)}, input ${d.seq}` }, when(d.time, time)), 'bare'],
    ['Decision', kind, 'bare'],
    ['About', subject, 'title'],
    ['Where and why', (d) => [d.app && d.subcluster && `${d.subcluster} `, el('span', { class: 'dim' }, d.reason), note(d.detail)], 'prose bare'],
  ], recent, (d) => ({ 'data-key': [d.seq, d.type, d.tenant, d.app, d.subcluster].join(' ') })));
}

export function showWorkers({ status: { workers }, time }) {
  show(byId('workers'), table([
    ['Name', (w) => [w.worker, w === workers[0] && el('span', { class: 'dim' }, ' (serves this page)')], 'title'],
    ['Role', (w) => badge(w.role)],
    ['Version', (w) => el('span', { class: 'name' }, w.version)],
    ['Up for', (w) => duration(secondsBetween(w.started, time)), 'number'],
    ['Last input', (w) => count(w.log_seq), 'number'],
    ['Inputs behind', (w) => count(w.lag), 'number'],
    workers.some((w) => w.storage) && ['Fullest storage', (w) => w.storage && storage(w.storage), 'gauge'],
  ], workers));
}

function storage({ name, bytes, max_bytes: most, seconds_left: left, low }) {
  const size = (n) => amount({ bytes: `${n / 1024}Ki` }, 'bytes');
  return meter([[bytes / most, low ? 'warn' : 'used']], phrase(`${name}: ${size(bytes)} of ${size(most)}`, left && `full in ${duration(left)}`));
}
