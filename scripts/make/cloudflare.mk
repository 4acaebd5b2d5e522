# `paceline/cloudflare` and its example, in workerd.

.PHONY: test-cloudflare lint-cloudflare

test: test-cloudflare
test-cloudflare: js runtime-tools released-npm
	node --test --test-concurrency=2 "host-tests/cloudflare/*.test.js"

lint: lint-cloudflare
lint-cloudflare: js
	npx tsc -p examples/cloudflare
