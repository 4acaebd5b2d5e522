# The walk in CONTRIBUTING.md. It rebuilds the core in a copy of the checkout, so `make test` leaves it out.

.PHONY: test-contributing

test-contributing: setup node_modules/.package-lock.json runtime-tools
	host-tests/contributing/check.sh
