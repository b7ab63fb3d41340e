# `make demo` and `make test` set up .venv by themselves.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test suite installs lint bench

demo: .venv/package
	$(BIN)/hetpr demo

test: .venv/checks
	$(MAKE) --no-print-directory -j2 suite installs

suite: .venv/checks
	$(BIN)/python -m pytest

# These run beside the suite, on the processor time that it leaves.
installs: .venv/checks
	@report=$$(nice -n 19 $(BIN)/python -m pytest -m install test/test_installs.py); \
		status=$$?; echo "$$report"; exit $$status

lint: .venv/checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/package
	$(BIN)/python -m benchmarks $(ARGS)

# A sourced ROS lends its own rclpy and NumPy. Without one, wheels stand in where they exist.
.venv/package: setup.py requirements.txt requirements-ros.txt
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) .venv
	$(PIP) -e . $(if $(ROS_DISTRO),"numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__)')")
	$(if $(ROS_DISTRO),,$(PIP) -r requirements-ros.txt || echo "No rclpy wheels here: the node will not run.")
	touch $@

.venv/checks: .venv/package test/requirements.txt test/requirements-ros.txt
	$(PIP) -r test/requirements.txt
	$(if $(ROS_DISTRO),,$(PIP) -r test/requirements-ros.txt || echo "No message generators here.")
	touch $@
