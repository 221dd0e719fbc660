// Requests to the server that sent the page.

const PATIENCE_MS = 10000;

// Gives the status and the JSON body. The status is 0 if there was no answer.
export async function ask(path, query = {}, patience = PATIENCE_MS) {
  // Built from its parts, since fetch refuses an address that inherits a user name.
  const address = new URL(path, location.origin + location.pathname);
  address.search = new URLSearchParams(query);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(patience) });
    return { status: response.status, body: await response.json().catch(() => null) };
  } catch {
    return { status: 0, body: null };
  }
}
