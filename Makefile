PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
TOOLS := $(CURDIR)/.tools
FREEZER := $(TOOLS)/python
LOCK := requirements-dev.txt
RELEASED := 1f20ad0 353def9
INSTALLS := $(CURDIR)/build/installs
KUBECTL_OLM_SOURCE ?= $(abspath $(wildcard ../shared/olm-releases))
export KUBECTL_OLM_SOURCE
# Container images often set it. Each of pytest's workers would then compile every test again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-real record shell programs lint lock chaos matrix bench wheel krew test-builds image test-image test-gitops lint-workflows

demo: $(READY)
	$(BIN)/kubectl-olm demo

# Measuring coverage doubles the CPU time of each run of the plugin. COVERAGE=0 turns it off.
# SHORT=1 takes the sample of the tests that CI has time for, here and in test-real.
TEST := pytest --numprocesses=3 --dist=worksteal --quiet -rfEs $(if $(SHORT),--short)
test: lint
ifeq ($(COVERAGE),0)
	$(BIN)/$(TEST)
else
	rm -rf build/coverage
	$(BIN)/coverage run --module $(TEST)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report
endif

test-fast: $(READY)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --quiet -m 'not (control_plane or slow or real_releases or shared_material)'

# These mostly wait for OLM, so there are more workers than cores. ONLY=WORD picks tests, as pytest -k does.
test-real: $(READY)
	$(BIN)/pytest --real --numprocesses=4 --dist=worksteal --quiet -rs -k '$(ONLY)' $(if $(SHORT),--short)

# Records the stuck operators of tests/doctor/real/stuck anew, for the rules' fast tests.
record: $(READY)
	rm -rf tests/recordings
	RECORD=1 $(MAKE) test-real ONLY=stuck_operators

# The tests install these on first use. Asking earlier lets Go compile while other work waits.
programs: $(READY)
	$(BIN)/python -c 'from kubectl_olm.sandbox.real.programs import olm_programs; olm_programs(print)'

shell: $(READY)
	$(BIN)/python -m tests.support.shell $(OLM)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_lock.py

chaos matrix: $(READY)
	$(BIN)/python -m tests.exhaustive.$@

# ONLY='plan fleet' picks measures.
bench: krew wheel
	$(BIN)/python -m benchmarks --pip $(INSTALLS)/wheel/bin --archive dist/kubectl-olm-*.tar.gz $(ONLY)

wheel: $(READY)
	rm -rf build
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(BIN)/python -m venv $(INSTALLS)/wheel
	$(INSTALLS)/wheel/bin/pip install --quiet build/wheel/*.whl

krew: $(READY) $(FREEZER)/.ready
	$(FREEZER)/bin/python -sE scripts/krew_archive.py dist
	$(BIN)/python scripts/krew_manifest.py dist > krew-manifest.yaml

$(FREEZER)/.ready: pyproject.toml scripts/krew_python.py scripts/portability.py | $(READY)
	rm -rf $(@D)
	$(BIN)/python scripts/krew_python.py $(@D)
	touch $@

# Installs the plugin in each way that users can, and upgrades a sandbox with each. Needs Go and git.
test-builds: krew wheel
	GOBIN=$(TOOLS) go install sigs.k8s.io/krew/cmd/krew@v0.4.3
	PIPX_HOME=$(INSTALLS)/git PIPX_BIN_DIR=$(INSTALLS)/git/bin PIPX_MAN_DIR=$(INSTALLS)/git/man \
		$(BIN)/pipx install --quiet git+file://$(CURDIR)
	for commit in $(RELEASED); do \
		! git cat-file -e $$commit || $(BIN)/pip install --quiet --no-deps --target $(INSTALLS)/$$commit \
			git+file://$(CURDIR)@$$(git rev-parse $$commit) || exit; \
	done
	$(BIN)/pytest --quiet -rs tests/builds

# Builds the container image on a base made here, and checks it. Needs buildah and root.
image: krew
	$(BIN)/python -m tests.support.image
	$(BIN)/pytest --quiet -rs tests/image

# Runs both rendered Jobs from it.
test-image: image
	BUILT_IMAGE=1 $(MAKE) test-real SHORT=1 ONLY='first_pod_is_killed or job_follows_the_files'

# Syncs what `render` writes with kustomize and Flux's library. Needs Go.
test-gitops: $(READY) $(TOOLS)/flux
	$(BIN)/pytest --quiet -rs tests/gitops
	$(MAKE) test-real ONLY=flux

# From a copy, since Go fills in go.mod. Unoptimized code builds much sooner.
$(TOOLS)/flux: tests/gitops/flux/go.mod tests/gitops/flux/main.go
	mkdir -p $@-source
	cp $^ $@-source
	GOBIN=$(TOOLS) CGO_ENABLED=0 GOGC=400 go install -C $@-source -mod=mod -ldflags='-s -w' \
		-gcflags='all=-N -l -dwarf=false' -gcflags='std=-dwarf=false' . tool

lint-workflows:
	GOBIN=$(TOOLS) go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
	$(TOOLS)/actionlint

# Fits the lock file to pyproject.toml, and keeps the versions that still fit. UPGRADE=1 takes the newest.
lock: $(READY)
	$(BIN)/uv pip compile pyproject.toml --quiet --extra=dev --universal --python-version=3.11 \
		--annotation-style=line --custom-compile-command='make lock' --output-file=$(LOCK) $(if $(UPGRADE),--upgrade)

$(READY): pyproject.toml $(LOCK)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement $(LOCK) --editable .
	touch $@
