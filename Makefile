PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Few of the libraries' modules are ever imported, so each is compiled on first use, and cached.
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example test test-slow lint

example: $(VENV)/.product
	$(BIN)/sre run examples/boarding_school/study.toml --out runs/boarding_school

test: $(VENV)/.tests
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: $(VENV)/.tests
	$(BIN)/pytest -m slow

# mypy cannot follow folders that import under other names, so it reads them through links.
lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/links && ln -sfn ../../flows build/links/sre_flows && ln -sfn ../../tasks build/links/sre_tasks
	MYPYPATH=build/links $(BIN)/mypy -p sre_core -p sre_tasks -p sre_flows
	PYTHONPATH=build/links $(BIN)/lint-imports --no-cache

$(VENV)/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.tests: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[test]'
	touch $@ $(VENV)/.product
