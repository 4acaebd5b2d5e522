# The npm package. `make js` builds it and installs the packed tarball as node_modules/paceline.

.PHONY: js lint-js format-js test-js

node_modules/.package-lock.json: package-lock.json | setup
	npm ci --include dev --loglevel error

js: setup node_modules/.package-lock.json
	scripts/build-npm.sh

dist: js

lint: lint-js
lint-js: js
	npx biome ci --error-on-warnings
	npx tsc
	node scripts/check-imports.ts

format: format-js
format-js: node_modules/.package-lock.json
	npx biome check --write

test: test-js
test-js: js
	node --test --expose-gc "bindings/js/test/*.test.js"
	npx vitest run examples/fake-timers.test.ts
