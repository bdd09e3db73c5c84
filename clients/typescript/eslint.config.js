import js from "@eslint/js";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["dist"] },
  js.configs.recommended,
  { rules: { "max-len": ["error", 120] } },
  {
    files: ["src/**/*.ts"],
    extends: typescript.configs.recommendedTypeChecked,
    languageOptions: { parserOptions: { projectService: true } },
  },
  { files: ["**/*.js", "**/*.mjs"], languageOptions: { globals: { AbortSignal: "readonly" } } },
);
