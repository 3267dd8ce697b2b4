// Paths are relative to the top of the repository, so that the driver, the benchmark and the dashboard are covered.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/dist"] },
  js.configs.recommended,
  { ignores: ["**/dashboard/*"], languageOptions: { globals: globals.node } },
  { files: ["**/dashboard/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
);
