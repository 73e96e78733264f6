PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
OLDEST := .venv-oldest
TABLE_PARTS := tables-built-in tables-classification tables-regression
NETWORK_BENCHES := bench-networks-float64 bench-networks-float32

.PHONY: run ui test test-quick test-long test-commands test-random test-architectures test-hostile test-sweeps test-slurm test-postgres test-check test-ports test-pretrained test-mutants test-released test-gpu test-oldest constraints lint check reference reference-networks bench bench-networks $(NETWORK_BENCHES) bench-check bench-gpu tables $(TABLE_PARTS) docs

run: $(READY)  ## Compare the three implementations on Titanic. ARGS="dataset=digits" passes overrides.
	$(BIN)/python run.py $(ARGS)

ui: $(READY)  ## See the runs in MLflow.
	$(BIN)/python run.py ui

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-quick: $(READY)  ## The tests that load no framework and no browser, in under a minute.
	$(BIN)/python -m pytest -n 2 -m "not long and not slow"

test-long: $(READY)  ## Every check that takes minutes. The next twelve are parts of it.
	$(BIN)/python -m pytest -n 2 -m long -rP

test-commands: $(READY)  ## More planted faults, exports, examples from the docs, and processes that fail.
	$(BIN)/python -m pytest -n 2 --dist worksteal -m long \
		tests/verdict/test_faults.py tests/verdict/test_verdicts.py tests/models/test_export.py \
		tests/project/test_docs.py tests/config/test_inside_hydra.py \
		tests/app/test_processes.py tests/app/test_notebook.py

test-random: $(READY)  ## The 300 configs that Hypothesis draws.
	$(BIN)/python -m pytest -m long -rP tests/verdict/test_random_configs.py

test-architectures: $(READY)  ## 200 random networks for images, texts and tables.
	$(BIN)/python -m pytest -n 2 -m long -rP tests/verdict/test_random_architectures.py

test-hostile: $(READY)  ## 300 configs that are badly chosen on purpose.
	$(BIN)/python -m pytest -n 2 -m long -rP tests/verdict/test_hostile_configs.py

test-mutants: $(READY)  ## Every one-token change to scratch_impl, beside the original.
	$(BIN)/python -m pytest -n 2 -m long -rP tests/verdict/test_mutants.py

test-sweeps: $(READY)  ## Sweeps that are killed, crowded, out of disk or 200 jobs long; false alarms.
	$(BIN)/python -m pytest -n 2 -m long -rPs -k "not slurm" \
		tests/app/test_resume.py tests/reporting/test_stores.py tests/app/test_launchers.py tests/results/test_statistics.py

test-slurm: $(READY)  ## The same sweep under three launchers. It needs root, and Slurm installed.
	$(BIN)/python -m pytest -m long -rPs -k slurm

test-postgres: $(READY)  ## PostgreSQL as MLflow's store. It needs the server: apt install postgresql
	CI=true $(BIN)/python -m pytest -m long tests/reporting/test_postgres.py

test-check: $(READY)  ## Every planted fault on every hand-written network, and 200 pairs of them.
	$(BIN)/python -m pytest -n 2 -m "long or not long" -rP tests/check/test_handwritten*.py

test-ports: $(READY)  ## Every pair of models in both orders, every planted fault, and every conversion.
	$(BIN)/python -m pytest -n 2 -m "long or not long" -k "not pretrained" \
		tests/check --ignore-glob="*handwritten*"

test-pretrained: $(READY)  ## Download ResNet-50 and DistilBERT, and convert them into Keras.
	$(BIN)/python -m pytest -m long -k pretrained -rP tests/check/test_convert.py

test-released: $(READY)  ## Every example in the released docs, and the folders that the release stored.
	$(BIN)/python -m pytest -n 2 -m "long or not long" tests/project/test_released*.py

test-gpu: $(READY)  ## The trainers for device=cuda, and the presets on both devices. It needs a GPU.
	$(BIN)/python -m pytest -n 4 -m "long or not long" tests/implementations/test_cuda.py

# Three tests are left out, because they fail on faults of the old libraries themselves: SciPy 1.14's
# t quantile is off by 2e-11, scikit-learn 1.6 stratifies shuffled groups badly, and Keras 3.13
# differs from docs/frameworks.md in the three rows that the page names. A fourth is left out for
# the false alarm on Keras 3.13 that docs/verdicts.md lists under its limits, and a fifth because
# Keras 3.13 ignores training=True in a functional model, so that fault can't be planted there.
test-oldest: $(OLDEST)/.installed  ## The tests, on the lower bounds in pyproject.toml.
	$(OLDEST)/bin/python -m pytest -n 2 -k "not (test_each_kind_of_job_has_its_report[folds] \
		or test_grouped_folds_keep_the_shares or test_the_framework_does_what_the_page_says[Keras] \
		or test_no_false_alarm or keras_batch_norm_left_training)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: test lint

reference: $(READY)  ## Run the presets again, for results/reference/ and docs/experiments.md.
	$(BIN)/python -m tools.measure
	$(BIN)/python -m tools.write_docs

reference-networks: $(READY)  ## Run the presets for images and text again, for docs/networks.md.
	$(BIN)/python -m tools.measure_networks presets
	$(BIN)/python -m tools.write_docs

bench-networks: $(NETWORK_BENCHES)  ## Time those presets in both precisions, for docs/networks.md.

$(NETWORK_BENCHES): bench-networks-%: $(READY)
	$(BIN)/python -m tools.measure_networks speed $*
	$(BIN)/python -m tools.write_docs

bench: $(READY)  ## Measure speed and memory again, for results/reference/ and docs/speed.md.
	$(BIN)/python -m tools.measure_speed
	$(BIN)/python -m tools.write_docs

bench-check: $(READY)  ## Time check and convert, for docs/ports.md and docs/handwritten.md. It downloads two models.
	$(BIN)/python -m tools.measure_check

bench-gpu: $(READY)  ## Time PyTorch and JAX on the CPU and on a GPU, for docs/speed.md.
	$(BIN)/python -m tools.measure_gpu
	$(BIN)/python -m tools.write_docs

tables: $(TABLE_PARTS)  ## Score the networks on public tables again, for docs/strong.md. TABLES=FOLDER has them.

$(TABLE_PARTS): tables-%: $(READY)
	$(BIN)/python -m tools.measure_tables $* "$(TABLES)"
	$(BIN)/python -m tools.write_docs

docs: $(READY)  ## Write the pages that come from results/reference/, and renumber links to code.
	$(BIN)/python -m tools.write_docs

constraints:  ## Write .venv's versions to constraints.txt. UPGRADE="pandas plotly" upgrades those first.
	$(BIN)/python -m pip install --upgrade --editable ".[dev]" $(UPGRADE)
	$(BIN)/python -m pip list --format=freeze --exclude nn-lockstep --exclude pip > .venv/versions.txt
	echo '# The exact versions that `make` and CI install. `make constraints` writes this file.' > constraints.txt
	sed 's/+.*//' .venv/versions.txt >> constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Lockstep needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# Prints "numpy==2.1.3" for "numpy>=2.1.3", for each dependency and extra that has a lower bound.
PIN_LOWER_BOUNDS := import re, tomllib; \
	project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	requirements = sum(project["optional-dependencies"].values(), project["dependencies"]); \
	print(*map("==".join, re.findall(r"([\w-]+)>=([\d.]+)", " ".join(requirements))), sep="\n")

$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -c '$(PIN_LOWER_BOUNDS)' > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/python -m pip install --constraint $(OLDEST)/constraints.txt --editable ".[test]"
	touch $@
