# The counter and the middleware, in real frameworks, in workerd and on a real store.

.PHONY: test-inbound lint-inbound

test: test-inbound
test-inbound: js runtime-tools released-npm
	node --test --test-concurrency=2 "host-tests/inbound/*.test.js"

lint: lint-inbound
lint-inbound: js
	npx tsc -p examples/paid-api
