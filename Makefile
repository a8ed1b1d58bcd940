# Each target first makes .venv and installs what it needs. Pass keys as in: make train ARGS=seed=1
PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test lint benchmark figures gpu-check

train: .venv/base
	$(BIN)/python train.py $(ARGS)

test: .venv/test
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

figures: .venv/base
	$(BIN)/python -m benchmarks.figures

gpu-check: .venv/base
	$(BIN)/python -m benchmarks.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv .venv

# With an NVIDIA GPU, add the kernel compiler for the CUDA version that PyTorch was built for.
.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	if nvidia-smi >/dev/null 2>&1; then \
	    extra=$$($(BIN)/python -c "import torch; print('cuda12' if str(torch.version.cuda).startswith('12') else 'cuda')"); \
	    $(BIN)/python -m pip install -q -e ".[$$extra]"; \
	fi
	touch $@

.venv/test .venv/lint .venv/bench: .venv/%: .venv/base
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
