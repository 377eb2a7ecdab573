// Compares two texts line by line.

const LARGEST_TABLE = 4_000_000;

/** @typedef {{mark: " " | "-" | "+", text: string}} Line */

/** @param {Line["mark"]} mark @param {string[]} texts @returns {Line[]} */
const marked = (mark, texts) => texts.map((text) => ({ mark, text }));

/** By longest common subsequence. @param {string[]} left @param {string[]} right @returns {Line[]} */
function align(left, right) {
  if (left.length * right.length > LARGEST_TABLE) return marked("-", left).concat(marked("+", right));
  const width = right.length + 1;
  const common = new Uint16Array((left.length + 1) * width);
  for (let l = left.length - 1; l >= 0; l--) {
    for (let r = right.length - 1; r >= 0; r--) {
      const at = l * width + r;
      common[at] = left[l] === right[r] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const lines = [];
  let [l, r] = [0, 0];
  while (l < left.length && r < right.length) {
    if (left[l] === right[r]) {
      lines.push({ mark: " ", text: left[l++] });
      r++;
    } else if (common[(l + 1) * width + r] >= common[l * width + r + 1]) lines.push({ mark: "-", text: left[l++] });
    else lines.push({ mark: "+", text: right[r++] });
  }
  return lines.concat(marked("-", left.slice(l)), marked("+", right.slice(r)));
}

/** @param {string[]} left @param {string[]} right @returns {Line[]} */
export function diff(left, right) {
  const most = Math.min(left.length, right.length);
  let [head, tail] = [0, 0];
  while (head < most && left[head] === right[head]) head++;
  while (head + tail < most && left.at(-1 - tail) === right.at(-1 - tail)) tail++;
  const middle = (lines) => lines.slice(head, lines.length - tail);
  return marked(" ", left.slice(0, head)).concat(
    align(middle(left), middle(right)),
    marked(" ", left.slice(left.length - tail)),
  );
}
