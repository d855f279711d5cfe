import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv"] },
  js.configs.recommended,
  { ignores: ["*.browser.js"], languageOptions: { globals: globals.node } },
  { files: ["*.browser.js"], languageOptions: { globals: globals.browser } }, // .ci/run gives the console's script such a name.
];
