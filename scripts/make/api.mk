# The listings of the public API, in api/. `make api` rewrites them, and the simple policies in the schema.

.PHONY: api schema test-api

schema: node_modules/.package-lock.json
	node scripts/api/schema.ts
	npx biome format --write schema

api: schema js setup-python
	scripts/api/list.sh api

test: test-api
test-api: js setup-python
	fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; scripts/api/list.sh "$$fresh"; \
	  diff -ru -x README.md api "$$fresh" || { \
	    echo 'The public API has changed. If that is meant, run `make api` and commit api/; see api/README.md.' >&2; \
	    exit 1; }
