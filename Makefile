# Each target first makes .venv and installs what it needs. Pass keys as in: make train ARGS=seed=1
PYTHON ?= python3
BIN := .venv/bin
SUPPORTED := import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit( \
    'error: vecgame needs Python 3.11 to 3.13, not ' + sys.version.split()[0] + \
    '. Name another, as in: make train PYTHON=python3.13')

.PHONY: train test test-fast test-cuda lint benchmark figures compare gpu-check always

train: .venv/base
	$(BIN)/python train.py $(ARGS)

test: .venv/test
	$(BIN)/python -m pytest -m "not cuda_kernels" $(ARGS)

test-fast: .venv/test
	$(BIN)/python -m pytest -m "not slow and not cuda_kernels" $(ARGS)

test-cuda: .venv/test
	$(BIN)/python -m pytest -m cuda_kernels $(ARGS)

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

figures: .venv/base
	$(BIN)/python -m benchmarks.figures
	$(BIN)/python -m benchmarks.peers_picture

compare: .venv/base
	$(BIN)/python -m benchmarks.learners $(ARGS)

gpu-check: .venv/base
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

# A .venv that an unsupported Python made, or that has no pip, is made again.
.venv/pyvenv.cfg: always
	@if ! $(BIN)/python -c "import pip; $(SUPPORTED)" 2>/dev/null; then \
	    $(PYTHON) -c "$(SUPPORTED)" && $(PYTHON) -m venv --clear .venv; \
	fi

# With an NVIDIA GPU, add the kernel compiler for the CUDA version that PyTorch was built for.
.venv/base: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	if nvidia-smi >/dev/null 2>&1; then \
	    extra=$$($(BIN)/python -c "import torch; print('cuda12' if str(torch.version.cuda).startswith('12') else 'cuda')"); \
	    $(BIN)/python -m pip install -q -e ".[$$extra]"; \
	fi
	touch $@

.venv/test .venv/lint .venv/bench: .venv/%: .venv/base
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
