PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Peers that the tests compare with. Only their schedulers are loaded, so no dependencies.
PEERS := timm==1.0.32 deepspeed==0.20.4 megatron-core==0.16.1

.PHONY: demo test setup lint pictures

demo: $(VENV)/tools.done
	mkdir -p out
	$(BIN)/lrplan compare --task digits --plot out/demo.png

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pictures: $(VENV)/tools.done
	$(BIN)/python docs/draw_pictures.py

setup: $(VENV)/dev.done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/tools.done: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[tools]"
	touch $@

$(VENV)/dev.done: pyproject.toml Makefile | $(BIN)/python
	$(PIP) --editable ".[dev]"
	DS_BUILD_OPS=0 $(PIP) --no-deps --upgrade --target $(VENV)/peers $(PEERS)
	touch $@ $(VENV)/tools.done
