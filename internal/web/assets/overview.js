// The headline figures, warnings, queues, decisions and workers.

import { byId, el, show } from './dom.js';
import { amount, amounts, clock, count, duration, moment, secondsBetween, short, valueOf } from './format.js';
import { appLink, badge, empty, link, meter, note, table } from './parts.js';

const warning = (tone, text) => el('p', { class: `alert ${tone}` }, text);

export function showStanding({ namespace, status, time }) {
  const [self] = status.workers;
  document.title = namespace === 'heddle' ? 'Heddle' : `${namespace} · Heddle`;
  show(byId('standing'), namespace !== 'heddle' && `${namespace} · `, badge(self.role), ` config version ${status.config_version} · live at ${clock(time)}`);
  const badHeartbeats = (status.bad_heartbeats.recent ?? []).filter((bad) => secondsBetween(bad.time, time) < 60).slice(0, 3);
  show(byId('alerts'),
    !status.workers.some((w) => w.role === 'leader') && warning('bad', 'No worker leads, so nothing is being decided.'),
    status.workers.filter((w) => w.problem).map((w) => warning('bad', `Worker ${w.worker}: ${w.problem}`)),
    status.stale_view && warning('warn', 'New work waits for a fresh view of the subclusters.'),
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
  const longest = Math.max(0, ...status.queues.map((q) => q.oldest_wait_s));
  show(byId('figures'),
    figure('Active subclusters', `${active} of ${total}`, active === 0 ? 'bad' : active < total && 'warn'),
    figure('Placed applications', count(status.placed)),
    figure('Held applications', count(status.held), status.held > 0 && 'warn'),
    figure('Longest wait now', duration(longest)),
    figure('Placements a second', short(rate)));
}

export function showQueues({ status: { queues, queue_count: total } }) {
  show(byId('queue-count'), total > queues.length && `the busiest ${count(queues.length)} of ${count(total)}`);
  show(byId('queues'), queues.length === 0 ? empty('No queue has work.') : table([
    ['Queue', (q) => [link(q.queue, 'apps', { queue: q.queue }), note(q.entry === q.queue ? q.route : `${q.route}, from ${q.entry}`)]],
    ['Placed', (q) => el('span', { title: amounts(q.used) }, count(q.placed)), 'number'],
    ['Waiting', (q) => el('span', { class: q.waiting > 0 && 'toned warn', title: amounts(q.wanted) }, count(q.waiting)), 'number'],
    ['Oldest', (q) => (q.waiting > 0 ? duration(q.oldest_wait_s) : '–'), 'number'],
    ['Use and quota', (q) => (q.quota ? Object.keys(q.quota).map((type) => quota(q, type)) : note(amounts(q.used)))],
  ], queues, (q) => ({ 'data-key': q.queue })));
}

function quota(q, type) {
  const fraction = valueOf(q.quota_used, type) / valueOf(q.quota, type);
  return meter([[fraction, fraction < 0.95 ? 'used' : 'warn']],
    `${amount(q.quota_used, type)} of ${amount(q.quota, type)} ${type}`, `The quota covers all queues of ${q.entry}`);
}

const brief = (text) => text && el('small', { class: 'brief', title: text }, text);

export function showDecisions({ recent }) {
  show(byId('decisions'), recent.length === 0 ? empty('No decisions yet. "heddle submit" sends an application.') : table([
    ['Time', (d) => el('span', { class: 'dim', title: `${moment(d.time)}, input ${d.seq}` }, clock(d.time))],
    ['Decision', (d) => badge(d.type, d.type.replace('app.', '').replace('.', ' '))],
    ['About', (d) => (d.app ? appLink(d) : d.subcluster)],
    ['Where and why', (d) => [d.app && d.subcluster && `${d.subcluster} `, el('span', { class: 'dim' }, d.reason), brief(d.detail)], 'prose'],
  ], recent, (d) => ({ 'data-key': [d.seq, d.type, d.tenant, d.app, d.subcluster].join(' ') })));
}

export function showWorkers({ status: { workers }, time }) {
  show(byId('workers'), table([
    ['Name', (w) => [w.worker, w === workers[0] && el('span', { class: 'dim' }, ' (serves this page)')]],
    ['Role', (w) => badge(w.role)],
    ['Version', (w) => w.version],
    ['Up for', (w) => duration(secondsBetween(w.started, time)), 'number'],
    ['Last input', (w) => count(w.log_seq), 'number'],
    ['Inputs behind', (w) => count(w.lag), 'number'],
  ], workers));
}
