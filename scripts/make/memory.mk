# The npm package in a capped memory, in an edge host's budget, and over a long run.

.PHONY: soak test-memory bench-capacity

SOAK_DECISIONS ?= 100000000
NODE_AS_WORKER := node --expose-gc --conditions=workerd --import ./host-tests/memory/as-worker.js

soak: js
	node --expose-gc host-tests/memory/soak.js $(SOAK_DECISIONS)

test: test-memory
test-memory: js
	node --wasm-max-mem-pages=2048 host-tests/memory/capped.test.js
	$(NODE_AS_WORKER) host-tests/memory/edge.test.js
	node --expose-gc host-tests/memory/soak.js 2000000

bench: bench-capacity
bench-capacity: js
	$(NODE_AS_WORKER) host-tests/memory/capacity.js
