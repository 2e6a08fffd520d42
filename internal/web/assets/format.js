// Puts numbers, times and resources into words.

export const count = (n) => n.toLocaleString('en-US');

export const short = (n) => n.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: 3 });

export const clock = (time) => new Date(time).toLocaleTimeString('en-GB');

export const moment = (time) => `${new Date(time).toLocaleDateString('sv')} ${clock(time)}`;

export const secondsBetween = (earlier, later) => Math.max(0, Math.floor((new Date(later) - new Date(earlier)) / 1000));

export function duration(seconds) {
  for (const [size, unit] of [[86400, 'd'], [3600, 'h'], [60, 'min']]) {
    if (seconds >= 2 * size) return `${short(seconds / size)} ${unit}`;
  }
  return `${short(seconds)} s`;
}

// An amount is a number, or a string of a number and a unit. Within one status a type has one unit.
export const valueOf = (resource, type) => parseFloat(resource?.[type] ?? 0);

const binaryUnits = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

export function amount(resource, type) {
  let value = valueOf(resource, type);
  let unit = String(resource?.[type] ?? '').replace(/^[\d.]+/, '') || (type === 'memory' ? 'Mi' : '');
  if (value === 0) return '0';
  for (let i = binaryUnits.indexOf(unit); i >= 0 && i + 1 < binaryUnits.length && value >= 1024; i++) {
    [value, unit] = [value / 1024, binaryUnits[i + 1]];
  }
  return value.toLocaleString('en-US', { maximumFractionDigits: value < 1 ? 3 : 1 }) + (unit && `\u00a0${unit}`);
}

export const amounts = (resource) =>
  Object.keys(resource ?? {})
    .filter((type) => valueOf(resource, type) > 0)
    .map((type) => `${amount(resource, type)}\u00a0${type}`)
    .join(', ');
