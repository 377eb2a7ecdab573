// Who is signed in. The server decides what each role may do; the page only hides the rest.

import { get } from "./api.js";
import { emit } from "./bus.js";

/** @type {{name: string, role: string, tokenId: string | null, actions: string[]} | null} */
export let account = null;

/** @param {"read" | "resend" | "administer"} action @returns {boolean} */
export const may = (action) => account.actions.includes(action);

/** @returns {Promise<void>} */
export async function loadAccount() {
  if (account) return;
  const loaded = await get("session");
  if (account) return;
  account = loaded;
  emit("account");
}
