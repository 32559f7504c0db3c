// Usage: node check.mjs MODULE.wasm
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

const { instance } = await WebAssembly.instantiate(await readFile(process.argv[2]));
const { start, add, poll } = instance.exports;

assert(start());
let sum = 0;
for (let x = 1; x < 100; x += 2) {
  assert(add(x) && add(x + 1));
  assert(!add(0), "a third trigger overruns");
  sum += x ** 2 + x ** 3 + (x + 1) ** 2 + (x + 1) ** 3;
  assert.equal(poll(), sum);
}
console.log(`passed: the sum is ${sum}`);
