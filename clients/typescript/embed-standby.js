// Writes the standby thread's whole program into the package as one string. A user's bundler would
// leave a worker's separate file behind, but it carries a string along unchanged.
import { writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const { outputFiles } = buildSync({ entryPoints: ["dist/standby-thread.js"], bundle: true, platform: "node", target: "node20", write: false });
writeFileSync("dist/standby-source.js", `export default ${JSON.stringify(outputFiles[0].text)};\n`);
