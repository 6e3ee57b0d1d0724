// CommonJS, so that the plugins are found through NODE_PATH: see .ci/suites/lint.
const js = require("@eslint/js");
const { defineConfig, globalIgnores } = require("eslint/config");
const globals = require("globals");
const typescript = require("typescript-eslint");

module.exports = defineConfig(
  globalIgnores(["target", "**/dist", "**/.venv"]),
  js.configs.recommended,
  { files: ["**/*.{ts,mts}"], extends: [typescript.configs.strict] },
  { files: ["src/**", "tests/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["src/**"], languageOptions: { globals: globals.node } },
);
