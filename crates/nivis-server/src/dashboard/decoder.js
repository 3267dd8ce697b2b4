// What is this ID? IDs stay strings and BigInts, since a Number would round them.

import { Feed } from "./api.js";
import { control, element, make, onButton, onEntry, show } from "./dom.js";
import { badge, facts, failureNote, hostText, note } from "./parts.js";
import { coded, exactMoment, isChinese, moment, text } from "./text.js";

const OWN = "own=true";
const COLOURS = 5;

/** @type {Feed<DecodedIds>} */
const feed = new Feed("ids");

/** @type {(parameter: string, name: string) => string} */
const readingBy = (parameter, name) => new URLSearchParams({ [parameter]: name }).toString();

/** @param {string} name A user's own field keeps its name. */
const fieldName = (name) => coded("field", name) ?? name;

function decode() {
  const id = control("id").value.trim();
  // In a body, since a proxy may rewrite the slashes and dots that an invoice number has.
  if (id) return void feed.follow(`v1/decode?${control("reading").value}`, { ids: [id] });
  feed.clear();
  show("decoded");
}

/** @param {NonNullable<Decoded["bits"]>} fields */
function diagram(fields) {
  const drawn = fields.map(({ name, bits, value }, at) => {
    const digits = [...BigInt(value).toString(2).padStart(bits, "0")];
    const cells = digits.map((digit) => element(digit === "1" ? "span.bit.one" : "span.bit", digit));
    return element(
      `div.field.colour-${at % COLOURS}`,
      make("div.bits.mono", { "aria-hidden": "true" }, cells),
      element("p", text("fieldBits", { name: fieldName(name), count: String(bits) })),
      element("b.mono", value),
    );
  });
  return element("div.diagram", drawn);
}

/** @param {Holder} holder */
const holderText = (holder) => (holder.status === "held" ? hostText(holder) : text(`holder_${holder.status}`));

/** @param {Decoded} decoded */
function heading({ generator, layout, guess, assumed, holder }) {
  const isGuess = guess ?? assumed;
  const source = generator ? text("byGenerator", { name: generator }) : text("byLayout", { name: layout });
  const doubt = generator ? "guessGenerator" : guess ? "guessLayout" : "guessShape";
  const isConfirmed = !isGuess && holder?.status === "held";
  return element(
    "div.reading",
    element("h3", source),
    isGuess ? badge("warn", text("guess")) : isConfirmed && badge("good", text("confirmedId")),
    (isGuess || isConfirmed) && element("p.muted", text(isGuess ? doubt : "grantCovers")),
  );
}

/** @param {Decoded} decoded */
function otherReadings({ other_generators = [], alternatives = [] }) {
  /** @type {(parameter: string, name: string, time?: string | null) => Element} */
  const button = (parameter, name, time) =>
    make(
      "button",
      { type: "button", "data-value": readingBy(parameter, name) },
      element("b", name),
      time && ` ${moment(time)}`,
    );
  const buttons = [
    ...other_generators.map(({ generator, time }) => button("generator", generator, time)),
    ...alternatives.map(({ layout, time }) => button("layout", layout, time)),
  ];
  return buttons.length > 0 && element("div.others", element("h3", text("otherReadings")), buttons);
}

/** @param {Decoded} decoded */
function view(decoded) {
  const { id, layout, time, fields, worker_id, holder, remarks = [], bits } = decoded;
  const drawn = new Set(bits?.map(({ name }) => name));
  const rest = Object.entries(fields).filter(([name]) => !drawn.has(name));
  /** @param {{ code: string, text: string }} remark */
  const remarkNote = ({ code, text: english }) => {
    const ours = coded("remark", `${code}_${layout}`) ?? coded("remark", code) ?? text("otherRemark");
    return isChinese()
      ? note("warn", ours, english)
      : note(
          "warn",
          english.replace(/^./, (it) => it.toUpperCase()),
        );
  };
  return make(
    "div",
    { "data-key": id },
    heading(decoded),
    facts([
      ["ID", element("span.mono", id)],
      [text("yourTime"), time && exactMoment(time)],
      ["UTC", time],
      [text("workerId"), worker_id?.toString()],
      [text("host"), holder && holderText(holder)],
      ...rest.map(([name, value]) => /** @type {[string, string]} */ ([fieldName(name), String(value)])),
    ]),
    bits && diagram(bits),
    remarks.map(remarkNote),
    otherReadings(decoded),
  );
}

/** @param {Visitor | null} visitor */
function draw(visitor) {
  /** @type {(label: string, parameter: string, names?: string[]) => Element} */
  const group = (label, parameter, names = []) =>
    make(
      "optgroup",
      { label },
      ...names.map((name) => make("option", { value: readingBy(parameter, name), "data-key": name }, name)),
    );
  show(
    "reading",
    make("option", { value: OWN }, text("ownFirst")),
    group(text("generators"), "generator", visitor?.generators),
    group(text("layouts"), "layout", visitor?.layouts),
  );
  const answer = feed.value?.ids[0];
  if (feed.failure) show("decoded", failureNote(feed.failure));
  else if (answer && "error" in answer) show("decoded", note("bad", text("notAnId", { id: answer.id }), answer.error));
  else show("decoded", answer && view(answer));
}

onEntry("decode", decode);
onButton("decoded", (reading) => {
  const select = control("reading");
  select.value = reading;
  // A serial that is read by its shape is no preset.
  if (!select.value) select.value = readingBy("generator", new URLSearchParams(reading).get("layout") ?? "");
  if (!select.value) select.value = OWN;
  // The button is about to go, and the focus would go with it.
  select.focus();
  decode();
});

/** @type {import("./main.js").Section} */
export const decoder = { id: "decoder", feed, draw, isFor: (visitor) => visitor.may_decode, open: decode };
