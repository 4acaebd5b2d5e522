# One limit that processes of every language share.

.PHONY: test-shared

test: test-shared
test-shared: js python
	cargo build --locked -q -p paceline-racer
	node --test "host-tests/shared/*.test.js"
