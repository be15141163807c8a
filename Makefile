PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Peers that the tests compare with. Only their schedulers are loaded, so no dependencies.
PEERS := timm==1.0.32 deepspeed==0.20.4 megatron-core==0.16.1 mmengine==0.10.7 torchtune==0.6.1 \
	axolotl==0.19.0 trl==1.21.0 addict==2.4.0 yapf==0.43.0 termcolor platformdirs

.PHONY: demo test setup lint pictures

demo: $(VENV)/tools.done
	mkdir -p out
	$(BIN)/python docs/demo.py out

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

# The heavy stacks and the lowest versions. Each part also runs alone.

STACKS := .venv-stacks
PARTS := test-libraries test-two-processes test-transformers test-tensorflow test-lowest
PYTEST := -m pytest --quiet
ON_TWO_PROCESSES := -m torch.distributed.run --nproc-per-node 2 \
	--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 \
	$(PYTEST) --exitfirst -p no:cacheprovider tests/stacks/two_processes
SITE_PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
# The lowest versions have wheels for Python 3.10 and 3.11 only.
OLDEST_PYTHON ?= $(shell PYENV_VERSION=3.10 python3.10 -c "import sys; print(sys.executable)" \
	2>/dev/null || echo $(PYTHON))

.PHONY: test-stacks $(PARTS)

test-stacks: $(PARTS)

test-libraries: $(STACKS)/newest/done
	$(<D)/bin/python $(PYTEST) tests/stacks/test_trainer_libraries.py

test-two-processes: $(STACKS)/newest/done
	$(<D)/bin/python $(ON_TWO_PROCESSES) -k "not test_deepspeed_offload"

# Offloading compiles an optimizer, so it runs only here, where the Trainer makes it hardest.
# The older huggingface_hub lacks the pytest plugin that the newer one announces.
test-transformers: export PYTEST_DISABLE_PLUGIN_AUTOLOAD := 1
test-transformers: $(STACKS)/transformers-4.57/done $(STACKS)/transformers-5.0/done
	$(STACKS)/transformers-4.57/bin/python $(PYTEST) tests/frameworks/test_trainer.py
	$(STACKS)/transformers-4.57/bin/python $(ON_TWO_PROCESSES) -k "trainer or deepspeed_offload"
	$(STACKS)/transformers-5.0/bin/python $(PYTEST) tests/frameworks/test_trainer.py

test-tensorflow: $(STACKS)/tensorflow/done
	KERAS_BACKEND=tensorflow $(<D)/bin/python $(PYTEST) \
		tests/stacks/test_keras_tensorflow.py tests/keras_loops

test-lowest: $(STACKS)/lowest/done
	$(<D)/bin/python $(PYTEST) -n 2 --dist worksteal $$(grep -v '^#' tests/stacks/lowest_tests.txt)

# An environment that sees the packages of the development one, and holds only what differs.
$(STACKS)/%/done: tests/stacks/environments/%.txt $(VENV)/dev.done
	$(BIN)/python -m venv --clear --without-pip $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$($(@D)/bin/python $(SITE_PACKAGES))/dev.pth"
	DS_BUILD_OPS=0 $(@D)/bin/python -m pip install --quiet --disable-pip-version-check \
		--no-compile --no-warn-conflicts --requirement $<
	touch $@

# uv, because this torch brings 2.5 GB of CUDA libraries and pip fetches one file at a time.
$(STACKS)/lowest/done: tests/stacks/environments/lowest.txt $(VENV)/dev.done
	$(OLDEST_PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/python tests/stacks/lower_bounds.py > $(@D)/bounds.txt
	UV_HTTP_TIMEOUT=300 $(BIN)/uv pip install --quiet --python $(@D)/bin/python \
		--requirement $(@D)/bounds.txt --requirement $< --editable .
	ln -s $(abspath $(VENV))/peers $(@D)/peers
	touch $@
