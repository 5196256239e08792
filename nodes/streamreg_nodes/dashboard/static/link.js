// Requests to the server, whose address holds the user's secret.

const secret = location.pathname.split("/")[1];
const bytes = (text) => new TextEncoder().encode(text);

export async function ask(path, seconds) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(1000 * seconds) });
  if (!reply.ok) throw new Error(`the server answered ${reply.status}`);
  return reply.json();
}

// Once a run is over, anyone may take its port. The secret goes only to a server that has it.
export async function checkServer(port, seconds) {
  const challenge = crypto.randomUUID();
  const { proof } = await ask(`/proof?challenge=${challenge}`, seconds);
  const method = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", bytes(secret), method, false, ["sign"]);
  const signed = await crypto.subtle.sign("HMAC", key, bytes(`${port} ${challenge}`));
  const digits = [...new Uint8Array(signed)].map((byte) => byte.toString(16).padStart(2, "0"));
  if (proof !== digits.join("")) throw new Error("another user's run has this port");
}
