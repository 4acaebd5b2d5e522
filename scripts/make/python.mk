# The Python package. `make python` builds it and installs it where tests, examples and benchmarks import it.

.PHONY: setup-python python lint-python format-python test-python bench-python

PYTHON := "$$PACELINE_CACHE/python/bin/python" -B

setup-python:
	@scripts/setup-python.sh

dist: python
python: setup setup-python
	rm -f dist/paceline-*.whl dist/paceline-*.tar.gz
	$(PYTHON) -m maturin sdist --manifest-path bindings/python/Cargo.toml --out dist
	$(PYTHON) -m maturin build --locked --manifest-path bindings/python/Cargo.toml --interpreter "$$PACELINE_CACHE/python/bin/python" --out dist
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --force-reinstall dist/paceline-*.whl

lint: lint-python
lint-python: setup-python
	$(PYTHON) -m ruff format --check --no-cache
	$(PYTHON) -m ruff check --no-cache
	cd bindings/python && $(PYTHON) -m mypy --cache-dir "$$PACELINE_CACHE/python/mypy"

format: format-python
format-python: setup-python
	$(PYTHON) -m ruff check --no-cache --fix-only
	$(PYTHON) -m ruff format --no-cache

test: test-python
test-python: python
	$(PYTHON) -m pytest --quiet

bench: bench-python
bench-python: python
	$(PYTHON) host-tests/bench/python_calls.py
	$(PYTHON) host-tests/bench/python_shared.py
