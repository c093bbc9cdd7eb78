// Three views, chosen by the address: the home page, a product (#item=ID), and a search (#text=WORDS).
import { call, track } from "./shortlist.js";

const main = document.querySelector("main");
const status = document.querySelector("[role=status]");
const report = (error) => (status.textContent = error.message);

// Each row has a heading and what to ask Shortlist for.
function rowsFor(address) {
  const item = address.get("item");
  const text = address.get("text")?.trim();
  if (text) return [[`Results for “${text}”`, { text, k: 24, placement: "search" }]];
  if (item) {
    const about = { history: [{ item }], k: 6, placement: "product" };
    return [
      [`Often bought with ${address.get("title")}`, { ...about, pipeline: { name: "bought_together" } }],
      ["Similar items", { ...about, pipeline: { name: "similar_items" } }],
    ];
  }
  return [
    ["Recently viewed", { pipeline: { name: "recently_viewed" }, k: 6, placement: "home" }],
    ["For you", { k: 6, placement: "home" }],
    ["More in", { by: "category", rows: 3, k: 6, placement: "home" }],
  ];
}

function card({ id, attributes = {} }, recommendationId) {
  const element = document.querySelector("#card").content.cloneNode(true);
  const title = attributes.title ?? id;
  const link = element.querySelector(".title");
  link.textContent = title;
  link.href = `#${new URLSearchParams({ item: id, title })}`;
  link.onclick = () => void track("click", id, recommendationId).catch(report);
  element.querySelector(".price").textContent = attributes.price?.toFixed(2) ?? "";
  element.querySelector("button").onclick = () =>
    track("add_to_cart", id, recommendationId).then(() => (status.textContent = `Added ${title}.`), report);
  return element;
}

// JSON leaves out what is empty or 0, hence the default.
function section({ items, provenance, row = 0, value }, rows) {
  const element = document.createElement("section");
  const heading = element.appendChild(document.createElement("h2"));
  heading.textContent = value === undefined ? rows[row][0] : `${rows[row][0]} ${value}`;
  const list = element.appendChild(document.createElement("ul"));
  list.append(...items.map((item) => card(item, provenance.recommendationId)));
  return element;
}

async function show() {
  const hash = location.hash;
  const rows = rowsFor(new URLSearchParams(hash.slice(1)));
  const request = { rows: rows.map(([, row]) => row), returnAttributes: ["*"] };
  const { slates = [] } = await call("Recommender/Page", request);
  if (hash !== location.hash) return; // the visitor has moved on
  status.textContent = "";
  const filled = slates.filter((slate) => slate.items);
  main.replaceChildren(...filled.map((slate) => section(slate, rows)));
  if (!filled.length) status.textContent = "Nothing found.";
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  location.hash = new URLSearchParams(new FormData(event.target));
};
window.onhashchange = () => show().catch(report);
show().catch(report);
