// The pieces that several views share.

import { el, svg } from './dom.js';

const tones = {
  good: ['active', 'placed', 'leader', 'chosen', 'app.placed'],
  warn: ['draining', 'drained', 'held', 'recovering', 'app.held', 'containers.held', 'containers.lost'],
  bad: ['inactive', 'blacklisted', 'rejected', 'app.rejected', 'containers.rejected', 'input.refused'],
};

export const toneOf = (word) => Object.keys(tones).find((tone) => tones[tone].includes(word)) ?? 'plain';

export const badge = (word, text = word) => el('span', { class: `badge ${toneOf(word)}` }, text);

// A link opens the side panel. All that it carries is in the fragment, so it can be shared.
export const address = (view, query) => `#${view}?${new URLSearchParams(query)}`;

export const link = (text, view, query) => el('a', { class: 'name', href: address(view, query), title: text }, text);

export const appLink = ({ tenant, app }) => link(`${tenant}/${app}`, 'explain', { tenant, app });

export const note = (text) => text && el('small', null, text);

export const empty = (text) => el('p', { class: 'empty' }, text);

// table takes columns as [heading, item => content, class]. It leaves out a column that is false.
export function table(columns, items, rowAttributes = () => null) {
  const shown = columns.filter(Boolean);
  const row = (item) => el('tr', rowAttributes(item), shown.map(([, cell, kind]) => el('td', { class: kind }, cell(item))));
  return el('table', null,
    el('thead', null, el('tr', null, shown.map(([heading, , kind]) => el('th', { class: kind, scope: 'col' }, heading)))),
    el('tbody', null, items.map(row)));
}

// meter draws parts, given as [fraction, tone], from the left and one over the other.
export function meter(parts, text, title) {
  const bar = ([fraction, tone]) => svg('rect', { class: tone, height: '100%', width: `${(100 * Math.min(fraction || 0, 1)).toFixed(1)}%` });
  return el('div', { class: 'meter', title }, svg('svg', { 'aria-hidden': 'true' }, parts.map(bar)), note(text));
}
