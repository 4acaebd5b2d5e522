# `paceline/sqlite`, on real files.

.PHONY: test-sqlite bench-sqlite

test: test-sqlite
test-sqlite: js runtime-tools
	node --test --test-concurrency=2 "host-tests/sqlite/*.test.js"

bench: bench-sqlite
bench-sqlite: js
	node host-tests/sqlite/bench.js
