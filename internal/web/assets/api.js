// get fetches JSON from the worker. It fails with the worker's own words, and the HTTP status.
export async function get(path, query = {}) {
  // The base leaves out any user and password in the page's address, which fetch refuses.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  let response;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(path === 'overview' ? 5000 : 30000) });
  } catch {
    throw new Error('the worker does not answer');
  }
  if (response.ok) return response.json();
  const isJSON = response.headers.get('Content-Type') === 'application/json';
  const message = isJSON ? (await response.json()).error : (await response.text()).slice(0, 200);
  throw Object.assign(new Error(message), { status: response.status });
}
