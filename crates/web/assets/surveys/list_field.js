// A survey's list, pasted or as a file.

/** @import { SurveyFields } from "#api" */

import { Failure } from "../core/api.js";
import { h } from "../core/dom.js";
import { action, area, field } from "../core/forms.js";

const MOST_MEBIBYTES = 64;

/**
 * A draft cannot hold a file, so it is kept here while the user visits other pages.
 * @type {File | undefined}
 */
let kept;

export function discardListFile() {
  kept = undefined;
}

/**
 * The file's bytes, undecoded: the server tells its encoding, which is often not UTF-8.
 * @param {File} file
 * @returns {Promise<string>}
 */
function inBase64(file) {
  return new Promise((resolve, reject) => {
    const refuse = (/** @type {string} */ message) => reject(new Failure({ message, field: "list_base64" }));
    if (file.size === 0) return refuse("the file is empty");
    if (file.size > MOST_MEBIBYTES * 2 ** 20) return refuse(`the file is larger than ${MOST_MEBIBYTES} MiB; split it`);
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result).replace(/^.*,/, "")));
    reader.addEventListener("error", () =>
      refuse("the file has changed or moved since it was chosen; choose it again"),
    );
    reader.readAsDataURL(file);
  });
}

/** The fields, and `read`, which gives their part of the API's body. */
export function listField() {
  const pasted = area("list", { rows: 5, placeholder: "https://shop.example.com/tea\nhttps://shop.example.com/cups" });
  const picker = h("input", { type: "file", name: "list_base64" });
  const remove = h(".actions", action("Remove the file", removeFile, "small"));

  function follow() {
    kept = picker.files?.[0];
    pasted.disabled = Boolean(kept);
    remove.hidden = !kept;
  }

  function removeFile() {
    picker.value = "";
    picker.dispatchEvent(new Event("input", { bubbles: true }));
    pasted.focus();
  }

  /** @returns {Promise<Pick<SurveyFields, "list" | "list_base64" | "name">>} */
  async function read() {
    if (kept) return { list_base64: await inBase64(kept), name: kept.name };
    if (!pasted.value.trim()) throw new Failure({ message: "paste some addresses, or choose a file", field: "list" });
    return { list: pasted.value };
  }

  const restored = new DataTransfer();
  if (kept) restored.items.add(kept);
  picker.files = restored.files;
  picker.addEventListener("input", follow);
  follow();
  const fields = [
    field(
      "Addresses",
      pasted,
      "One on each line, or cells from a spreadsheet with a column named “url”. The sites’ names are published.",
    ),
    field(
      "Or a file",
      picker,
      "Text or CSV, with up to 100,000 rows. Its other columns are kept in the table that you download.",
    ),
    remove,
  ];
  return { fields, read };
}
