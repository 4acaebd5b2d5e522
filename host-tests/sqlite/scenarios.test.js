import { sqliteStore } from "paceline/sqlite";
import { testSharedScenarios } from "../js/shared-scenarios.js";
import { newFile } from "./support/files.js";

testSharedScenarios((clock) => sqliteStore(newFile(), { clock }));
