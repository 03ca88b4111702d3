# A thin front for CMakePresets.json. Each target installs what it lacks. See docs/install.md.

export PATH := $(PATH):/usr/local/cuda/bin:/opt/rocm/bin
JOBS ?= $(shell nproc)
GPU := $(shell nvidia-smi -L 2> /dev/null | grep -m1 '^GPU')

# Kernels take minutes to compile, so build for the GPU that is here, or else for one architecture.
export CUDAARCHS ?= $(if $(GPU),native,90)

PRESET ?= default
DIST ?= dist
VENV := build/venv
USE_VENV := -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/bin/python"
FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard))
CXX_FILES = $(filter %.cpp %.hpp %.cu %.cuh,$(FILES))
# The launcher includes FlashInfer's headers, which only the benchmark needs.
TIDY_FILES = $(filter-out benchmarks/%/launcher.cu,$(filter %.cpp %.cu,$(CXX_FILES)))
PYTHON_FILES = $(filter %.py %.pyi,$(FILES))

.PHONY: build demo hip test-hip wheel test test-python test-torch test-wheel test-aarch64 oldest-cuda \
  sanitize fuzz configure lint format clean

build: configure
	cmake --build --preset $(PRESET) -j $(JOBS)

demo: PRESET = $(if $(GPU),default,host)
demo:
	scripts/install-packages build
	cmake --preset $(PRESET)
	cmake --build --preset $(PRESET) -j $(JOBS) --target symmem_cli
	build/$(PRESET)/bin/symmem bench all-reduce

# For AMD GPUs, with the machine's ROCm or else a toolchain in build/rocm.
ROCM := $(if $(shell PATH="$(PATH)" hipconfig --version 2> /dev/null | awk '$$0 + 0 >= 6.4'),,build/rocm/ready)
hip test-hip: export HIPCXX ?= $(if $(ROCM),$(CURDIR)/build/rocm/bin/clang++)
hip: $(ROCM)
	$(MAKE) build PRESET=hip

test-hip: $(ROCM)
	$(MAKE) build PRESET=test-hip
	ctest --preset test-hip -j 2

# `PRESET=host` leaves CUDA out, and `CUDAARCHS=90` on the command line all but that architecture.
wheel: CUDAARCHS = 80-real;90;100-real;120-real
wheel: build/manylinux/ready
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/build-wheel $(<D) build/wheel-$(PRESET) $(DIST) \
	  '$(if $(filter host,$(PRESET)),,$(CUDAARCHS))' $(CMAKE_FLAGS)

test:
	scripts/install-packages test || echo "The tests that need these will be skipped."
	$(MAKE) build
	ctest --preset $(PRESET) -j 2

test-python: $(VENV)/ready
	cmake --preset $(PRESET) -DSYMMEM_PYTHON=ON $(USE_VENV)
	cmake --build --preset $(PRESET) -j $(JOBS) --target symmem_python
	ctest --preset $(PRESET) -L python

test-torch: $(VENV)/torch build/vllm/ready build/sglang/ready
	cmake --preset $(PRESET) -DSYMMEM_PYTHON=ON $(USE_VENV)
	cmake --build --preset $(PRESET) -j $(JOBS) --target symmem_python symmem_nccl_for_torch
	ctest --preset $(PRESET) -L torch

test-wheel: DIST = build/wheel-$(PRESET)/dist
test-wheel: wheel $(VENV)/ready
	SYMMEM_TEST_WHEEL=$$(echo $(DIST)/*.whl) PYTHONPYCACHEPREFIX=$(CURDIR)/build/default/bytecode \
	  PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest -q -p no:cacheprovider tests/wheel

test-aarch64:
	scripts/install-packages aarch64
	$(MAKE) build PRESET=aarch64
	ctest --preset aarch64 -j 2
	@grep '^skipped: ' build/aarch64/Testing/Temporary/LastTest.log

# This nvcc does not read the PTX that it writes, so ptxas checks the inline assembly afterwards.
oldest-cuda: build/cuda-12.4/ready
	$(MAKE) build PRESET=oldest-cuda
	for ptx in build/oldest-cuda/*.ptx; do $(<D)/bin/ptxas -arch=compute_90 $$ptx || exit; done

sanitize:
	$(MAKE) test PRESET=asan
	$(MAKE) test PRESET=tsan

fuzz:
	scripts/install-packages fuzz
	tests/fuzz/run

configure:
	scripts/install-packages build
	cmake --preset $(PRESET) $(CMAKE_FLAGS)

lint: $(VENV)/torch build/rocm/ready
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	@$(VENV)/bin/ruff format --check $(PYTHON_FILES)
	@$(VENV)/bin/ruff check $(PYTHON_FILES)
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/fences.py
	$(VENV)/bin/python scripts/whole_packets.py
	cmake --preset lint $(USE_VENV)
	@$(VENV)/bin/python scripts/tidy.py build/lint $(TIDY_FILES)

format: $(VENV)/ready
	@clang-format-22 -i $(CXX_FILES)
	@$(VENV)/bin/ruff check --select I --fix $(PYTHON_FILES)
	@$(VENV)/bin/ruff format $(PYTHON_FILES)

clean:
	rm -rf build

$(VENV)/ready: scripts/requirements.txt
	scripts/install-packages build lint
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

# pip takes minutes to unpack PyTorch.
$(VENV)/torch: scripts/requirements-torch.txt $(VENV)/ready
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --requirement $<
	touch $@

# Outside the environment, so that only the tests that ask for an engine find it.
build/vllm/ready build/sglang/ready: build/%/ready: scripts/requirements-%.txt $(VENV)/ready
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --no-deps --target $(@D) -r $<
	touch $@

build/rocm/ready: scripts/install-rocm
	rm -rf $(@D)
	$< $(@D)
	touch $@

build/cuda-12.4/ready:
	rm -rf $(@D)
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$(CURDIR)/$(@D)" \
	  cuda-version=12.4 cuda-nvcc-impl cuda-cudart-static cuda-nvtx-dev
	touch $@

build/manylinux/ready: scripts/install-manylinux
	scripts/install-packages build
	rm -rf $(@D)
	$< $(@D)
	touch $@
