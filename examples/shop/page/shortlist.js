// Calls Shortlist from a page, with a browser token that the shop's back end makes.

const newSession = async () => (await fetch("/session")).json();
let session = await newSession();

export async function call(method, request, mayRenew = true) {
  const response = await fetch(`${session.api}/shortlist.v1.${method}`, {
    method: "POST",
    headers: { authorization: `Bearer ${session.token}`, "content-type": "application/json" },
    body: JSON.stringify(request),
    keepalive: true, // a click is still sent if the visitor leaves the page
  });
  if (response.status === 401 && mayRenew) {
    session = await newSession();
    return call(method, request, false);
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

// The recommendation's id is what credits the event to its slate in `shortlist results`.
export const track = (type, item, recommendationId) =>
  call("Data/RecordEvents", { events: [{ type, item, recommendationId }] });
