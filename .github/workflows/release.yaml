name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make krew
      - name: Check that the archive runs, and is the tagged version
        run: |
          mkdir unpacked
          tar -xzf dist/kubectl-olm-*.tar.gz -C unpacked
          test "$(unpacked/kubectl-olm --version)" = "kubectl-olm ${GITHUB_REF_NAME#v}"
          unpacked/kubectl-olm images v0.31.0
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/kubectl-olm-*.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the archives, a wheel, and a manifest with their checksums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          make .venv/.ready
          place="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          .venv/bin/python scripts/krew_manifest.py dist "$place" > dist/olm.yaml
          .venv/bin/pip wheel --no-deps --wheel-dir dist .
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
  image:
    needs: publish
    # The variable IMAGE is the image's name, with its registry and without a tag.
    if: vars.IMAGE != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Check that the image runs with a read-only root file system
        run: |
          docker build --file Containerfile --tag trial .
          docker run --rm --read-only --tmpfs /tmp trial images v0.31.0
      - name: Push it for amd64 and arm64
        env:
          # The workflow's own token is for GitHub's registry. Any other needs the two secrets.
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<< "$REGISTRY_PASSWORD"
          docker buildx create --use
          docker buildx build --file Containerfile --platform linux/amd64,linux/arm64 \
            --tag "$IMAGE:$GITHUB_REF_NAME" --push .
