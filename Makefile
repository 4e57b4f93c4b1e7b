# Needs only Python 3.11+ and make. Everything is installed under this folder.
PYTHON ?= python3
PEER_PYTHON ?= python3.12
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
STUBS := client/mdpserve/v1

.PHONY: demo test tools lint stubs check-stubs chaos load bench clean

demo: .venv/.service  ## Solve the textbook 4x3 world through the whole stack
	@$(BIN)/python examples/demo.py

test: .venv/.test
	$(BIN)/python -m mdpserve_worker.warming
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

tools: .venv/.test  ## grpcurl and docker-compose; with them on PATH, a few more tests run
	$(BIN)/python .ci/install_tools.py .tools/conda

lint: .venv/.lint check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

chaos: .venv/.test  ## 500 jobs through 30 kills; ARGS="--seed 2" for another run
	$(BIN)/python -m tests.stress.chaos $(ARGS)

load: .venv/.test  ## 200 clients, until memory has been level for over a minute
	$(BIN)/python -m tests.stress.load $(ARGS)

bench: .venv/.service .tools/peers/.installed
	$(BIN)/python -m benchmarks.planning --peer-python .tools/peers/bin/python
	$(BIN)/python -m benchmarks.learning --peer-python .tools/peers/bin/python
	$(BIN)/python -m benchmarks.service

# Stubs refuse a runtime older than their generator, so the oldest supported one makes them.
define generate
	PATH="$(CURDIR)/.tools/protoc/bin:$$PATH" python -m grpc_tools.protoc -I proto \
	  --python_out=$(1) --mypy_out=quiet:$(1) --grpc_python_out=$(1) proto/mdpserve/v1/*.proto
	find $(1)/mdpserve/v1 -name '*_pb2_grpc.py' ! -name 'service_*' -delete
	PATH="$(CURDIR)/.tools/protoc/bin:$$PATH" python -m grpc_tools.protoc -I proto \
	  --mypy_grpc_out=quiet:$(1) proto/mdpserve/v1/service.proto
endef

stubs: .tools/protoc/.installed  ## Regenerate the stubs from the proto
	rm -f $(STUBS)/*_pb2*
	$(call generate,client)

check-stubs: .tools/protoc/.installed
	rm -rf .tools/stubs && mkdir .tools/stubs
	$(call generate,.tools/stubs)
	diff -r -x __init__.py -x __pycache__ .tools/stubs/mdpserve/v1 $(STUBS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.service .venv/.test .venv/.lint: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the $* extra into .venv"
	@$(BIN)/python $(PIP) -c constraints.txt -e ".[service,$*]"
	@touch $@

.tools/protoc/.installed:
	$(PYTHON) -m venv .tools/protoc
	.tools/protoc/bin/python $(PIP) grpcio-tools==1.71.2 mypy-protobuf==3.7.0
	touch $@

.tools/peers/.installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv .tools/peers
	.tools/peers/bin/python $(PIP) -r $<
	touch $@

clean:
	rm -rf .venv .tools
