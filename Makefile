PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
DEMO := data=orl diffusion.epochs=25 augmentation.min_per_person=30

.PHONY: install demo prior test check bench test-faults test-gpu test-processes test-slurm test-versions

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python train.py $(DEMO)
	$(BIN)/python evaluate.py -m $(DEMO) extractor=hog,lbp,pca augment=true,false grid=small

# Trains the shipped prior again. The identities with 12 or more images are left out, for validation.
prior: install
	$(BIN)/python train.py diffusion=prior data.min_faces=12 diffusion.epochs=100 \
		diffusion.validation_fraction=0.02 assess=false logger=csv hydra.run.dir=outputs/prior
	$(BIN)/python -m facelab.diffusion.pretrained outputs/prior/generator.ckpt

test: install
	$(BIN)/python -m pytest $(IN_PARALLEL)

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry src

bench: install
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ROWS)

test-processes: install
	$(BIN)/python -m pytest -m processes $(IN_PARALLEL)

test-faults: install
	$(BIN)/python -m pytest tests/workflows/test_fault_injection.py -m processes --kills 20

test-gpu: install
	$(BIN)/python -m pytest tests/gpu -m gpu --durations 0
	BENCHMARK_ON_ORL=1 $(BIN)/python -m benchmarks loop sampling training

test-versions: install
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	PATH="$$PATH:$(abspath $(BIN))" tests/versions.sh

test-slurm: install
	tests/slurm/with_cluster.sh $(BIN)/python -m pytest tests/slurm -m slurm
