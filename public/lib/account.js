// Who is signed in. The server decides what each role may do; the page only hides the rest.

import { get } from "./api.js";
import { emit } from "./bus.js";

/** @type {{name: string, role: string, tokenId: string | null} | null} */
export let account = null;

/** @param {"viewer" | "operator" | "admin"} role @returns {boolean} */
export const may = (role) =>
  role === "viewer" ? account.role !== "monitor" : account.role === role || account.role === "admin";

/** @returns {Promise<void>} */
export async function loadAccount() {
  if (account) return;
  const loaded = await get("session");
  if (account) return;
  account = loaded;
  emit("account");
}
