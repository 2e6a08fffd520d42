// The table of subclusters, and for many of them a map that shows all at a glance.

import { byId, el, show, svg } from './dom.js';
import { amount, count, duration, moment, phrase, secondsBetween, valueOf } from './format.js';
import { address, badge, empty, link, meter, note, table, toneOf } from './parts.js';

const many = 6; // past this the table scrolls, so the map and the filter appear

export function showSubclusters({ status: { subclusters }, time }) {
  const filter = byId('subcluster-filter');
  filter.hidden = subclusters.length <= many && !filter.value;
  show(byId('subcluster-map'), subclusters.length > many && [
    subclusters.map(tile),
    note('Each square is a subcluster, filled as far as its fullest resource. ! is inactive, stalled or blacklisted, ↓ is draining.'),
  ]);

  const sought = filter.value.trim().toLowerCase();
  const shown = subclusters
    .filter((s) => s.subcluster.toLowerCase().includes(sought) || s.state.startsWith(sought))
    .sort((a, b) => trouble(b) - trouble(a));
  if (shown.length === 0) {
    show(byId('subclusters'), empty(sought ? 'No subcluster matches.' : 'No heartbeat has arrived yet. "heddle bridge local" makes this machine a subcluster.'));
    return;
  }
  const types = [...new Set(shown.flatMap((s) => Object.keys(s.capacity)))];
  show(byId('subclusters'), table([
    ['Name', (s) => link(s.subcluster, 'apps', { subcluster: s.subcluster }), 'title'],
    ['State', standing, 'prose bare'],
    ['Nodes', (s) => [count(s.nodes), s.nodes_down > 0 && el('small', { class: 'toned bad' }, `${count(s.nodes_down)} down`), s.nodes_standby > 0 && note(`${count(s.nodes_standby)} standby`)], 'number'],
    ...types.map((type) => [type, (s) => room(s, type), 'gauge']),
    ['Applications', (s) => count(s.apps), 'number'],
    ['Waiting', (s) => count(s.waiting), 'number'],
    ['Last heartbeat', (s) => heard(s, time), 'number'],
  ], shown, (s) => ({ 'data-key': s.subcluster })));
}

// trouble sorts first what needs a look.
const trouble = (s) => ({ bad: 3, warn: 2 })[toneOf(s.state)] ?? (s.nodes_down > 0 ? 1 : 0);

const taken = (s, type) => 1 - valueOf(s.free, type) / valueOf(s.capacity, type) || 0;

function tile(s) {
  const fullest = Math.max(0, ...Object.keys(s.capacity).map((type) => taken(s, type)));
  const tone = toneOf(s.state);
  const mark = { bad: '!', warn: '↓' }[tone];
  const height = mark ? 22 : Math.round(22 * fullest);
  const words = `${s.subcluster}: ${s.state}${mark ? '' : `, ${Math.round(100 * fullest)}% taken`}`;
  return el('a', { href: address('apps', { subcluster: s.subcluster }), title: words, 'aria-label': words, tabindex: -1 },
    svg('svg', null, svg('rect', { class: mark ? tone : 'used', y: 22 - height, width: 22, height }), mark && svg('text', { x: 11, y: 16 }, mark)));
}

function standing(s) {
  return [badge(s.state), note(phrase(
    s.silent && s.state !== 'inactive' && 'silent',
    s.state === 'stalled' && 'it has reported nothing of the work sent to it',
    s.marked_by && `by ${s.marked_by}`,
    s.mark_reason,
    s.until && `until ${moment(s.until)}`,
    s.kept_for && `room kept for ${s.kept_for.join(', ')}`,
    s.barred_for && `barred for ${s.barred_for.join(', ')}, whose work it keeps refusing`))];
}

function room(s, type) {
  const capacity = valueOf(s.capacity, type);
  if (capacity === 0) return null;
  const reserved = valueOf(s.reserved, type) / capacity;
  return meter([[taken(s, type), 'reserved'], [Math.max(0, taken(s, type) - reserved), 'used']],
    `${amount(s.free, type)} free of ${amount(s.capacity, type)}`, `${amount(s.reserved, type)} reserved`);
}

// heard is a dash on a standby, since only the leader listens to heartbeats.
const heard = (s, now) =>
  el('span', { class: s.silent && 'toned bad' }, s.last_heartbeat ? `${duration(secondsBetween(s.last_heartbeat, now))} ago` : '–');
