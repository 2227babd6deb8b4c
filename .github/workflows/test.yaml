name: test
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *" # every test, where a push gets a sample
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 360 || 90 }}
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a test installs the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Pull the releases that the tests use
        run: |
          make .venv/.ready
          .venv/bin/kubectl-olm pull --to "$RUNNER_TEMP/releases" \
            0.15.0 0.16.1 v0.17.0 v0.18.3 v0.20.0 v0.24.0 v0.25.0 v0.28.0 v0.31.0 \
            v0.34.0 v0.35.0 v0.36.0 v0.37.0 v0.38.0 v0.41.0 v0.46.0
          echo "KUBECTL_OLM_SOURCE=$RUNNER_TEMP/releases" >> "$GITHUB_ENV"
      - name: Fetch the published operators that the tests install
        run: |
          git clone --quiet --filter=blob:none --sparse \
            https://github.com/redhat-openshift-ecosystem/community-operators-prod "$RUNNER_TEMP/published"
          git -C "$RUNNER_TEMP/published" sparse-checkout set \
            operators/{argocd-operator,hawtio-operator,rabbitmq-cluster-operator,rabbitmq-messaging-topology-operator}
          git -C "$RUNNER_TEMP/published" checkout --quiet 699495f2
          mkdir "$RUNNER_TEMP/operators"
          ln -s "$RUNNER_TEMP/published/operators" "$RUNNER_TEMP/operators/bundles"
      - name: Install a registry, and the tools that make its images
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends docker-registry skopeo umoci buildah
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          SHORT: ${{ github.event_name != 'schedule' && '1' || '' }}
