import { useEdgeBudget } from "../wasm/budget.js";

useEdgeBudget();
