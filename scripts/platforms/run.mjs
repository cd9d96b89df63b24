// Runs program.rs, built for wasm32. It is given nothing but a way to show a panic's message.
import { readFileSync } from "node:fs";

Error.stackTraceLimit = 40;
const report = (start, len) =>
  console.error(Buffer.from(instance.exports.memory.buffer, start, len).toString());
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { host: { report } });
instance.exports.run();
